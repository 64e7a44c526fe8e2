"""Finds the job logs that belong to a row."""

import posixpath
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from jobtop.model.cluster import Cluster
from jobtop.model.failures import cause_of, has_failed
from jobtop.protocol.events import Job, Process
from jobtop.views.base.columns import Entry


class LogFiles(NamedTuple):
    """The paths of the log files of a job, or of one of its processes."""

    cluster_name: str
    job: str
    process: str | None
    paths: Sequence[str]
    owner: str
    """The job or process, in the source's words."""
    first_shown: int = 0
    """The index of the path that is likeliest to tell what the user wants to know."""


def log_files_of(entry: Entry[Any]) -> LogFiles | None:
    """Return the log files to show for a job or process, if any are reported.

    A process with none of its own, such as a Slurm step, writes to its job's. A job with none has those of its most
    relevant process or task, or else its parent's.
    """
    cluster, record = entry.cluster, entry.record
    if not isinstance(record, Job | Process):
        return None
    owner: Job | Process | None = record
    if not record.log_files and isinstance(record, Job):
        owner = _most_relevant(list(_members_with_logs(cluster, record))) or _parent_of(cluster, record)
    elif not record.log_files and isinstance(record, Process):
        job = cluster.jobs.by_id.get(record.job)
        owner = job if job is None or job.log_files else _parent_of(cluster, job)
    if owner is None or not (paths := own_paths(owner)):
        return None
    if isinstance(owner, Process):
        return LogFiles(
            cluster.name, owner.job, owner.id, paths, f"{cluster.words.get('process', 'process')} {owner.id}"
        )
    # A job lists its standard error last.
    return LogFiles(cluster.name, owner.id, None, paths, f"job {owner.id}", len(paths) - 1 if has_failed(owner) else 0)


def own_paths(record: Job | Process) -> list[str]:
    """Return the paths of the log files that a job or process itself names, each once."""
    folder = record.log_dir if isinstance(record, Process) else None
    return list(dict.fromkeys(posixpath.join(folder or "", name) for name in record.log_files or ()))


def _parent_of(cluster: Cluster, job: Job) -> Job | None:
    return cluster.jobs.by_id.get(cluster.jobs.resolve_alias(job.parent)) if job.parent else None


def _members_with_logs(cluster: Cluster, job: Job) -> Iterator[Job | Process]:
    """Yield the job's processes, its tasks and their processes, as far as they name logs."""
    for each in (job, *cluster.jobs.tasks_of(job.id)):
        if each.log_files:
            yield each
        else:
            yield from (process for process in cluster.jobs.processes.of(each.id) if process.log_files)


def _most_relevant(members: Sequence[Job | Process]) -> Job | Process | None:
    """Return one in trouble, of the commonest cause; else one that runs, then one that has run. A driver leads."""
    troubled = [each for each in members if has_failed(each) or (isinstance(each, Process) and each.restarting)]
    if not troubled:
        return min(members, key=lambda each: (_stage(each), _order(each)), default=None)
    causes = Counter(map(cause_of, troubled))
    return min(troubled, key=lambda each: (-causes[cause_of(each)], _order(each)))


def _stage(member: Job | Process) -> int:
    """Return 0 for one that runs, 1 for one that has ended, and 2 for one that has yet to start."""
    if isinstance(member, Job):
        return {"running": 0, "pending": 2}.get(member.state or "", 1)
    return 1 if member.run_ended is not None else 2 if member.run_started is None else 0


def _order(member: Job | Process) -> tuple[bool, int, str]:
    return not (isinstance(member, Process) and member.role == "driver"), len(member.id), member.id
