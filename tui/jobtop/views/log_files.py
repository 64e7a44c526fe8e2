"""Finds the job logs that belong to a row."""

import posixpath
from collections.abc import Sequence
from typing import Any, NamedTuple

from jobtop.model.cluster import Cluster
from jobtop.protocol.events import Job, Process
from jobtop.views.base.columns import Entry


class LogFiles(NamedTuple):
    """The paths of the log files of a job, or of one of its processes."""

    cluster_name: str
    job: str
    process: str | None
    paths: Sequence[str]

    @property
    def title(self) -> str:
        """For the screen that shows them."""
        return f"logs of job {self.job}" if self.process is None else f"logs of process {self.process}"


def log_files_of(entry: Entry[Any]) -> LogFiles | None:
    """Return the log files of a job or process, if any are reported.

    A process with none of its own, such as a Slurm step, writes to its job's, and a job to its parent's.
    """
    name, jobs = entry.cluster.name, entry.cluster.jobs
    match entry.record:
        case Job(id=job_id, log_files=paths) if paths:
            return LogFiles(name, job_id, None, paths)
        case Job(parent=str(parent)) if (job := jobs.by_id.get(jobs.resolve_alias(parent))) and job.log_files:
            return LogFiles(name, job.id, None, job.log_files)
        case Process(job=job_id, id=process_id, log_dir=folder, log_files=names) if names:
            return LogFiles(name, job_id, process_id, [posixpath.join(folder or "", each) for each in names])
        case Process(job=job_id) if job := jobs.by_id.get(job_id):
            return log_files_of(Entry(entry.cluster, job))
    return None


def reported_paths(cluster: Cluster, job_id: str, process_id: str | None) -> Sequence[str]:
    """Return the paths of the log files of a job or process, by its id. There are none if it is unknown."""
    jobs = cluster.jobs
    record = jobs.by_id.get(job_id) if process_id is None else jobs.processes.get(job_id, process_id)
    files = record and log_files_of(Entry(cluster, record))
    return files.paths if files else ()
