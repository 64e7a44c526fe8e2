"""The `latency` view: the exchanges that match the filter, grouped by name."""
