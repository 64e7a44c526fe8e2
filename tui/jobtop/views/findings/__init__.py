"""The `findings` view: what is holding a job up, in plain sentences."""
