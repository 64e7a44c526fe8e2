"""The filter language: its syntax, and the tests that terms compile to. It imports no view."""
