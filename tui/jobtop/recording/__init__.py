"""Writing the stream to files."""
