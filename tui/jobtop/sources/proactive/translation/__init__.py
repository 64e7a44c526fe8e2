"""Turns ProActive's nodes, jobs, tasks and statuses into jobtop's events. No I/O."""
