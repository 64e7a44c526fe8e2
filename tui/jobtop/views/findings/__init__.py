"""What is holding a job up, in plain sentences."""
