"""Turns changes to the records into jobtop's events. No I/O and no clock."""
