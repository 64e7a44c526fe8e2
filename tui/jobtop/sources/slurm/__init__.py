"""`slurm` and `slurm:all`: a Slurm cluster, read through the commands that any of its users may run.

Start at `source`, and then `poller`, which decides what to poll and when. `commands` has each command line, `client`
runs them, and `records` splits their output. The other modules turn records into events.
"""
