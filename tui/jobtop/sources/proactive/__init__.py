"""The ProActive source: nodes from its resource manager, and jobs and tasks from its scheduler.

`client/` makes the requests, and `translation/` turns the responses into events. `source` polls the resource manager,
and `scheduler` reads the scheduler.
"""
