"""The source for `ssh://`: jobtop on another host, through the user's own ssh."""
