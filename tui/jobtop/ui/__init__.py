"""The dashboard: the only package that imports Textual. `app` is its top, and `terminal` its bottom."""
