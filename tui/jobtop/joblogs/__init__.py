"""Reading a job's logs, from files of any size or from text that a source fetches."""
