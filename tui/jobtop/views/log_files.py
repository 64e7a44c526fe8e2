"""Finds the job logs that belong to a row."""

import posixpath
from collections.abc import Sequence
from typing import Any, NamedTuple

from jobtop.protocol.events import Job, Process
from jobtop.views.base.columns import Entry


class LogFiles(NamedTuple):
    """The paths of a job's or process's log files, and a title for the screen that shows them."""

    title: str
    paths: Sequence[str]


def log_files_of(entry: Entry[Any]) -> LogFiles | None:
    """Return the log files of a job or process, if any are reported.

    A process with none of its own, such as a Slurm step, writes to its job's, and a job to its parent's.
    """
    jobs = entry.cluster.jobs
    match entry.record:
        case Job(id=job_id, log_files=paths) if paths:
            return LogFiles(f"logs of job {job_id}", paths)
        case Job(parent=str(parent)) if (job := jobs.by_id.get(jobs.resolve_alias(parent))) and job.log_files:
            return LogFiles(f"logs of job {job.id}", job.log_files)
        case Process(id=process_id, log_dir=folder, log_files=names) if names:
            return LogFiles(f"logs of process {process_id}", [posixpath.join(folder or "", name) for name in names])
        case Process(job=job_id) if job := jobs.by_id.get(job_id):
            return log_files_of(Entry(entry.cluster, job))
    return None
