"""The exit statuses of `jobtop wait`, apart from those that every command has."""

CANNOT_KNOW = 1
JOB_FAILED = 3
"""Or it was cancelled."""
TIMED_OUT = 124
"""The same as that of the `timeout` command."""
