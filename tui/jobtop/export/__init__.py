"""A view as text, CSV, JSON, JSON Lines or Markdown."""
