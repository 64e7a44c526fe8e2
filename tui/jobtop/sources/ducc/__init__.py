"""Apache UIMA DUCC: its exchange log, its process files and its web server."""
