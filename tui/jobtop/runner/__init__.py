"""`jobtop run`: runs a command as a job, and reports its processes, phases and exchanges."""
