"""The `usage` view's rows, and the adding up of jobs into them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from jobtop.model.jobs.table import end_of
from jobtop.protocol.events import EarlierRun, Job
from jobtop.views.job_counting import count_of

_HOUR_S = 3600


class UsageRow(NamedTuple):
    """The totals of one source's jobs in one group. An amount is None if none of the jobs behind it gives one."""

    source: str
    group: str | None
    running: int
    pending: int
    failed: int
    cpus: float | None
    gpus: float | None
    cpus_pending: float | None
    gpus_pending: float | None
    cpu_hours: float | None
    gpu_hours: float | None
    unsized_runs: int
    """How many runs within the window the hours leave out, since their CPUs or their start are not known."""


class Tally:
    """The running totals of one group."""

    __slots__ = (
        "cpu_s",
        "cpus",
        "cpus_pending",
        "failed",
        "gpu_s",
        "gpus",
        "gpus_pending",
        "pending",
        "running",
        "unsized_runs",
    )

    def __init__(self) -> None:
        self.running = self.pending = self.failed = self.unsized_runs = 0
        self.cpus: float = 0
        self.gpus: float = 0
        self.cpus_pending: float = 0
        self.gpus_pending: float = 0
        self.cpu_s = self.gpu_s = 0.0

    def add_earlier_runs(self, runs: Iterable[EarlierRun], since: float, now: float) -> None:
        """Add what some requeued runs held between `since` and `now`."""
        for run in runs:
            if (seconds := min(run["ended"], now) - max(run["started"], since)) > 0:
                self.cpu_s += run.get("cpus", 0) * seconds
                self.gpu_s += run.get("gpus", 0) * seconds
                self.unsized_runs += not run.get("cpus")

    def to_row(self, source: str, group: str | None, *, has_window: bool) -> UsageRow:
        """Return the totals as a row."""
        held = _amounts(self.cpus, self.gpus, self.running)
        awaited = _amounts(self.cpus_pending, self.gpus_pending, self.pending)
        hours = _amounts(self.cpu_s / _HOUR_S, self.gpu_s / _HOUR_S, self.unsized_runs) if has_window else (None, None)
        counts = self.running, self.pending, self.failed
        return UsageRow(source, group, *counts, *held, *awaited, *hours, self.unsized_runs)


Tallies = defaultdict[Any, Tally]


def add_present(tallies: Tallies, groups: Iterable[Any], jobs: Iterable[Job], since: float | None) -> None:
    """Count each job, and what it holds or waits for, in its group. A failure before `since` does not count."""
    # One loop with no calls, since it runs for each of 100,000 jobs.
    for group, job in zip(groups, jobs, strict=True):
        state = job.state
        if state == "running" or (state is None and job.ended is None):
            tally = tallies[group]
            tally.running += 1
        elif state == "pending":
            tally = tallies[group]
            tally.pending += 1 if job.unlisted_tasks is None else count_of(job)
            if not job.nodes:
                tally.cpus_pending += job.cpus_pending or job.cpus or 0
                tally.gpus_pending += job.gpus_pending or job.gpus or 0
                continue
        else:
            if state == "failed" and (since is None or (end_of(job) or since) >= since):
                tallies[group].failed += 1
            continue
        # It runs, or it has been given nodes and is starting there.
        tally.cpus += job.cpus or 0
        if job.gpus:
            tally.gpus += job.gpus
        if job.cpus_pending or job.gpus_pending:
            tally.cpus_pending += job.cpus_pending or 0
            tally.gpus_pending += job.gpus_pending or 0


def add_hours(tallies: Tallies, groups: Iterable[Any], jobs: Iterable[Job], since: float, now: float) -> None:
    """Add to each job's group what its runs held between `since` and `now`."""
    for group, job in zip(groups, jobs, strict=True):
        if job.earlier_runs and job.earlier_runs[-1]["ended"] > since:
            tallies[group].add_earlier_runs(job.earlier_runs, since, now)
        state, started = job.state, job.started
        if started is None or state == "pending":
            if state == "running":
                tallies[group].unsized_runs += 1
            continue
        if state == "running":
            ended = job.completing_since or now
        elif state == "paused":
            ended = job.seen_changed or now
        else:
            ended = job.ended or end_of(job) or now
        # Quicker than min and max.
        seconds = (ended if ended < now else now) - (started if started > since else since)
        if seconds > 0:
            # The source's own count of a job's time leaves out any suspension.
            if job.used and job.used.get("elapsed_s", ended) < ended - started:
                seconds *= job.used["elapsed_s"] / (ended - started)
            tally = tallies[group]
            if job.cpus:
                tally.cpu_s += job.cpus * seconds
            else:
                tally.unsized_runs += 1
            if job.gpus:
                tally.gpu_s += job.gpus * seconds


def total_of(rows: Sequence[UsageRow]) -> UsageRow:
    """Return the sum of each figure over some rows, as far as they know it."""
    figures = list(zip(*rows, strict=True))[2:]
    totals: list[Any] = [
        round(sum(filter(None, values)), 6) if values.count(None) < len(values) else None for values in figures
    ]
    return UsageRow("", None, *totals)


def _amounts(cpus: float, gpus: float, job_count: int) -> tuple[float | None, float | None]:
    """Return two sums. Every job takes some CPU, so none at all means unknown; but one that gives CPUs has no GPUs."""
    is_known = bool(cpus or not job_count)
    return round(cpus, 6) if is_known else None, round(gpus, 6) if is_known or gpus else None
