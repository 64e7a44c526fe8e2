"""Follows views and jobs with no screen: for `wait`, `export --follow`, alerts and metrics."""
