"""A job's NOTE: its trouble, or why it waits, in a few words."""

from collections import Counter
from collections.abc import Hashable, Iterable
from weakref import WeakKeyDictionary

from jobtop.model.cluster import Cluster
from jobtop.model.failures import cause_of, has_failed
from jobtop.model.jobs.table import end_of
from jobtop.protocol.events import Job, Process
from jobtop.text.units import format_time
from jobtop.views.base.columns import Entry
from jobtop.views.failures import commonest, failure_summary

_MAX_REMEMBERED = 2000
_troubles: WeakKeyDictionary[Cluster, tuple[Hashable, dict[str, str | None]]] = WeakKeyDictionary()
"""For each cluster, the versions of its tables, and the troubles of some jobs at those versions."""


def note_of(entry: Entry[Job]) -> str | None:
    """Return a job's trouble, then its reason, then when it is expected to start."""
    job, trouble = entry.record, trouble_of(entry)
    due = job.expected_start if job.state == "pending" else None
    if trouble is None and due is None:
        return job.reason or None
    parts = [_merge(trouble, job.reason), due and f"due {format_time(due, entry.cluster.clock.now)}"]
    return "; ".join(part for part in parts if part)


def trouble_of(entry: Entry[Job]) -> str | None:
    """Return what has failed or keeps restarting in a job, if anything."""
    cluster, job = entry.cluster, entry.record
    jobs = cluster.jobs
    if job.id not in jobs.processes.by_job and not jobs.has_tasks(job.id):
        return failure_summary(cluster, job) if job.cause or has_failed(job) else None
    # A job may have 10,000 processes, and each redraw asks several times.
    versions = jobs.version, jobs.processes.version
    known_at, known = _troubles.get(cluster, (None, {}))
    if known_at != versions or len(known) >= _MAX_REMEMBERED:
        known = {}
        _troubles[cluster] = versions, known
    if job.id not in known:
        loop = None if end_of(job) is not None else _crash_loop(jobs.processes.of(job.id))
        known[job.id] = loop or failure_summary(cluster, job)
    return known[job.id]


def known_cause(record: Job | Process) -> str | None:
    """Return the cause of a job's or process's last failure, or None if it has had none."""
    return cause_of(record) if record.cause or has_failed(record) else None


def _crash_loop(processes: Iterable[Process]) -> str | None:
    restarting = [process for process in processes if process.restarting and process.run_ended is None]
    if not restarting:
        return None
    cause, _ = commonest(Counter(map(cause_of, restarting)))[0]
    return f"{len(restarting):,} restarting: {cause}" if len(restarting) > 1 else f"restarting: {cause}"


def _merge(trouble: str | None, reason: str | None) -> str | None:
    """Join two texts, unless one holds the other."""
    if not trouble or not reason:
        return trouble or reason
    if reason in trouble:
        return trouble
    return reason if reason.startswith(trouble) else f"{trouble}; {reason}"
