"""Apache UIMA DUCC, as three sources: its log file, its process files and its web server."""
