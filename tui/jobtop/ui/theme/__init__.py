"""Themes: the files that define them, and the styles that they give to the roles that widgets draw with."""
