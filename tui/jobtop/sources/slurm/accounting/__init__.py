"""Finished jobs, from Slurm's accounting database."""
