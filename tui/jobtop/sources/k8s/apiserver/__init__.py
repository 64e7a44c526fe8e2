"""Requests to the API server: connections, paged lists, watches and errors."""
