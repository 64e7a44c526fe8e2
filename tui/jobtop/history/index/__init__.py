"""A recording's index: its history, kept on disk so that any moment opens at once. It is only a cache."""
