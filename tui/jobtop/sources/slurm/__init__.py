"""A Slurm cluster, read through the commands that any of its users may run."""
