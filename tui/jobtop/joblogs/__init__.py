"""Reading a job's log files, however large they are and however slow their file system."""
