"""The `findings` view: what has gone wrong with a job or is holding it up, in plain sentences."""
