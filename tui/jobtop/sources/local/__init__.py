"""`local`: this machine's processes."""
