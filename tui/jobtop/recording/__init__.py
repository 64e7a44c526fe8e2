"""Writes recordings and incident files."""
