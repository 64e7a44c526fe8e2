"""Writes a view as text, CSV, JSON, JSON Lines, Markdown or another system's file."""
