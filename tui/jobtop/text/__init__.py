"""Formatting, parsing and sanitizing of text. It imports nothing else of jobtop."""
