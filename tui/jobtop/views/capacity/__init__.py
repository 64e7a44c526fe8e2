"""The `capacity` view: what is free, by queue and type of GPU."""
