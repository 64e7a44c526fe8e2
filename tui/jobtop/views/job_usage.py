"""A job's CPU and memory over time, beside what it asked for."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Sequence
from itertools import accumulate, pairwise
from math import inf
from typing import NamedTuple

from jobtop.model.jobs.table import end_of
from jobtop.model.usage import Sample, counted_processes, has_figures, merged
from jobtop.protocol.events import Job, Process
from jobtop.views.base.columns import Entry


class Allowance(NamedTuple):
    """What a job asked for of one resource, and the most that it may use."""

    asked: float | None
    limit: float | None


class UsageOverTime(NamedTuple):
    """One job's samples, and what to compare them with."""

    samples: Sequence[Sample]
    """At least one."""
    ended: float | None
    """When the last sample ended, or None while it lasts."""
    cores: Allowance
    memory_bytes: Allowance
    includes_cache: bool

    def between(self, edges: Sequence[float]) -> list[Sample]:
        """Return one sample for the time between each pair of edges. It is empty where nothing was seen."""
        times = [sample.time for sample in self.samples]
        found = []
        for start, end in pairwise(edges):
            inside = self.samples[max(0, bisect_right(times, start) - 1) : bisect_left(times, end)]
            clipped = [sample._replace(time=max(start, sample.time)) for sample in inside]
            found.append(merged(clipped, end) if clipped else Sample(start))
        return found


def usage_over_time(entry: Entry[Job]) -> UsageOverTime | None:
    """Return a job's use so far, or None if none was seen."""
    job, jobs = entry.record, entry.cluster.jobs
    processes = jobs.processes.of(job.id)
    samples, ended = jobs.usage.samples_of(job.id, processes), end_of(job)
    if ended is not None and samples:
        # A poll tells of the end some time after it.
        ended = min(ended, samples[-1].time) if job.id in jobs.usage.finished else ended
        samples = [sample for sample in samples if sample.time < ended]
    if all(sample.cpu_percent is None and sample.rss_bytes is None for sample in samples):
        return None
    started = [each for each in counted_processes(processes) if each.run_started is not None or has_figures(each)]
    # The processes of a finished job may have run one after another.
    held = started if started and ended is None else [each for each in processes if each.run_started is not None]
    return UsageOverTime(
        samples,
        ended,
        Allowance(job.cpus or _most_at_once(held, "cpus"), _most_at_once(held, "cpus_limit")),
        Allowance(
            job.memory_request_bytes or _most_at_once(held, "memory_request_bytes"),
            job.memory_limit_bytes or _most_at_once(held, "memory_limit_bytes"),
        ),
        includes_cache=any(process.rss_includes_cache for process in held),
    )


def _most_at_once(processes: Collection[Process], field: str) -> float | None:
    """Return the greatest sum of a field over processes that ran together, or None unless all of them have it."""
    changes: list[tuple[float, float]] = []
    for process in processes:
        if (amount := getattr(process, field)) is None:
            return None
        changes += [(process.run_started or 0, amount), (process.run_ended or inf, -amount)]
    return max(accumulate(amount for _, amount in sorted(changes)), default=0) or None
