"""The `usage` view: what the jobs of each user, or of any other group, hold and wait for."""
