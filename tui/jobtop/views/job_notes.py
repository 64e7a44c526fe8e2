"""A job's NOTE: its trouble, or why it waits, in a few words."""

import re
from collections import Counter
from collections.abc import Iterable

from jobtop.model.cluster import Cluster
from jobtop.model.failures import cause_of, has_failed
from jobtop.model.jobs.table import end_of
from jobtop.protocol.events import Job, Process
from jobtop.text.plurals import pluralize
from jobtop.text.units import format_time
from jobtop.views.base.columns import Entry
from jobtop.views.failures import commonest, failure_summary
from jobtop.views.job_cache import JobCache
from jobtop.views.job_gpus import gpus_of, may_idle


def note_of(entry: Entry[Job]) -> str | None:
    """Return a job's trouble, then its reason, then when it is expected to start."""
    job, trouble = entry.record, trouble_of(entry)
    due = due_of(job) if job.state == "pending" else None
    reason = _short_wait(job) or job.reason
    if trouble is None and due is None:
        return reason or None
    parts = [_merge(trouble, reason), due and describe_start(due, entry.cluster.clock.now)]
    return "; ".join(part for part in parts if part)


def due_of(job: Job) -> float | None:
    """Return when a job is expected to start, unless it cannot. A scheduler may keep an outdated forecast."""
    is_stopped = job.wait and (job.wait.get("never_starts") or job.wait.get("is_held"))
    return None if is_stopped else job.expected_start


def describe_start(expected: float, now: float) -> str:
    """Say when a job is expected to start. It is only a forecast, so the seconds are left out."""
    return "starts about " + re.sub(r"(?<=:\d\d):\d\d$", "", format_time(expected, now))


def _short_wait(job: Job) -> str | None:
    """Return the first clause of why a job waits."""
    if not job.wait or end_of(job) is not None or not (explanation := job.wait.get("explanation")):
        return None
    clause = explanation.partition("; ")[0]
    return f"never starts: {clause}" if job.wait.get("never_starts") else clause


def trouble_of(entry: Entry[Job]) -> str | None:
    """Return what has failed or keeps restarting in a job, or else what is wrong with its GPUs, if anything."""
    cluster, job = entry.cluster, entry.record
    jobs = cluster.jobs
    if job.id not in jobs.processes.by_job and not jobs.has_tasks(job.id):
        return failure_summary(cluster, job) if job.cause or has_failed(job) else None
    return _trouble_of_members(cluster, job)


@JobCache
def _trouble_of_members(cluster: Cluster, job: Job) -> str | None:
    loop = None if end_of(job) is not None else _crash_loop(cluster.jobs.processes.of(job.id))
    return loop or failure_summary(cluster, job) or _gpu_trouble(cluster, job)


def known_cause(record: Job | Process) -> str | None:
    """Return the cause of a job's or process's last failure, or None if it has had none."""
    return cause_of(record) if record.cause or has_failed(record) else None


def _crash_loop(processes: Iterable[Process]) -> str | None:
    restarting = [process for process in processes if process.restarting and process.run_ended is None]
    if not restarting:
        return None
    cause, _ = commonest(Counter(map(cause_of, restarting)))[0]
    return f"{len(restarting):,} restarting: {cause}" if len(restarting) > 1 else f"restarting: {cause}"


def _gpu_trouble(cluster: Cluster, job: Job) -> str | None:
    rows = [row for row in gpus_of(cluster, job) if row.is_current]
    if warning := next(filter(None, (row.gpu.get("warning") for row in rows)), None):
        return f"GPU: {warning}"
    idle = 0 if may_idle(job) else sum(row.is_idle for row in rows)
    return f"{pluralize(idle, 'GPU')} idle" if idle else None


def _merge(trouble: str | None, reason: str | None) -> str | None:
    """Join two texts, unless one holds the other."""
    if not trouble or not reason:
        return trouble or reason
    if reason in trouble:
        return trouble
    return reason if reason.startswith(trouble) else f"{trouble}; {reason}"
