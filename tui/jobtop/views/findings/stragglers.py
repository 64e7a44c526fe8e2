"""Finds the workers that take much longer than their peers over the same activity.

A worker is any process but a driver or a scheduler's step. An activity is the work items, the phases of one name, or
the exchanges of one name. A worker is a straggler in an activity if:
- its mean time is `MIN_RATIO` times the workers' median, and `MIN_DEVIATIONS` above it;
- that is not due to its one longest repeat, and for items and exchanges it has `MIN_REPEATS` of them;
- it has lost `MIN_LOST_S` by it, and `MIN_LOST_SHARE` of the period that was measured.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from math import inf
from typing import NamedTuple

from jobtop.protocol.compatibility import is_detected_phase
from jobtop.protocol.events import Phase
from jobtop.text.units import format_duration
from jobtop.timing.steps import Steps, in_slices
from jobtop.views.findings.facts import JobFacts, and_more
from jobtop.views.findings.finding import Finding

MIN_RATIO = 2
MIN_DEVIATIONS = 6
"""Median absolute deviations, so that the tail of a wide spread is no finding."""
MIN_REPEATS = 3
MIN_LOST_S = 0.5
MIN_LOST_SHARE = 0.05
MOST_NAMED = 3
_SETTLED_AFTER_S = 10
"""A running phase's duration is reported again as it grows. One that ends this long ago has stopped growing."""
_ROUNDING_S = 0.05


class Timing(NamedTuple):
    """How long one worker takes over one thing."""

    mean_s: float
    repeats: float
    longest_s: float | None = None
    period_s: float = 0
    """The length of time that this was measured in."""
    is_final: bool = True
    """False while the worker is still at it for the first time, so that `mean_s` may grow."""


class Outlier(NamedTuple):
    """A worker whose timing of one activity is far above the median of its peers."""

    process: str
    timing: Timing
    median_s: float
    peers: int
    activity: str

    @property
    def lost_s(self) -> float:
        return (self.timing.mean_s - self.median_s) * self.timing.repeats


def stragglers(facts: JobFacts) -> Steps[list[Finding]]:
    """Find a job's stragglers. Each is named once, by the most direct evidence: work items, phases or exchanges."""
    found: dict[str, Outlier] = {}
    for gather, min_repeats in (
        (_timings_by_item, MIN_REPEATS),
        (_timings_by_phase, 1),
        (_timings_by_exchange, MIN_REPEATS),
    ):
        outliers: list[Outlier] = []
        for activity, timings in (yield from gather(facts)).items():
            # Where one of a pair is slow, the other is later seen waiting for it.
            if len(timings) > 2 or not (found or outliers):
                outliers += _outliers(activity, timings, min_repeats)
            yield
        for outlier in sorted(outliers, key=lambda outlier: (-outlier.lost_s, outlier.process)):
            found.setdefault(outlier.process, outlier)
    named = list(found.values())[:MOST_NAMED]
    # The last one that is named also counts those that are not.
    last_count = len(found) - len(named) + 1
    return [_finding(facts, each, last_count if each is named[-1] else 1) for each in named]


def _outliers(activity: str, timings: Mapping[str, Timing], min_repeats: int) -> Iterator[Outlier]:
    means = sorted(timing.mean_s for timing in timings.values() if timing.is_final)
    if len(timings) < 2 or 2 * len(means) < len(timings):
        return
    from statistics import median_low  # Not needed at start-up, where it costs 2 ms.

    median_s = median_low(means)
    if not median_s:
        return
    deviation_s = median_low([abs(mean_s - median_s) for mean_s in means])
    limit_s = max(MIN_RATIO * median_s, median_s + MIN_DEVIATIONS * deviation_s)
    for process, timing in timings.items():
        if timing.mean_s >= limit_s and timing.repeats >= min_repeats and not _is_due_to_one_repeat(timing, median_s):
            outlier = Outlier(process, timing, median_s, len(timings), activity)
            if outlier.lost_s >= max(MIN_LOST_S, MIN_LOST_SHARE * timing.period_s):
                yield outlier


def _is_due_to_one_repeat(timing: Timing, median_s: float) -> bool:
    """Return whether a worker's mean is high only because of its longest time."""
    if timing.longest_s is None or timing.repeats < MIN_REPEATS:
        return False
    others, others_s = timing.repeats - 1, timing.mean_s * timing.repeats - timing.longest_s
    return others_s < MIN_RATIO * median_s * others or others_s - median_s * others < MIN_LOST_S


def _timings_by_item(facts: JobFacts) -> Steps[dict[str, dict[str, Timing]]]:
    timings = {}
    for processes in in_slices(facts.processes.values()):
        for each in processes:
            if each.work_avg_s is not None and each.work_done != 0 and facts.is_worker(each.id):
                longest_s = each.work_max_s if each.work_done else None
                timings[each.id] = Timing(each.work_avg_s, each.work_done or MIN_REPEATS, longest_s)
        yield
    return {"per item": timings}


def _timings_by_phase(facts: JobFacts) -> Steps[dict[str, dict[str, Timing]]]:
    by_process: dict[str, list[Phase]] = defaultdict(list)
    for phases in in_slices(list(facts.cluster.jobs.phases.of(facts.job.id))):
        for phase in phases:
            # A detected phase is inferred from resource use, so its name means another span in each process.
            if phase.process and phase.name and not is_detected_phase(phase) and facts.is_worker(phase.process):
                by_process[phase.process].append(phase)
        yield
    timings: dict[str, dict[str, Timing]] = defaultdict(dict)
    now = facts.known_until("processes")
    for process, phases in by_process.items():
        for name, timing in _phase_timings(facts, process, phases, now):
            timings[f"in {name}"][process] = timing
        yield
    return timings


def _phase_timings(facts: JobFacts, process_id: str, phases: list[Phase], now: float) -> Iterator[tuple[str, Timing]]:
    process = facts.processes.get(process_id)
    is_live = facts.is_running and not (process and (process.run_ended is not None or process.stale))
    latest_start = max(phase.started or 0 for phase in phases)
    settled = max(latest_start + _ROUNDING_S, now - _SETTLED_AFTER_S) if is_live else inf
    repeats: dict[str, list[tuple[float, bool]]] = defaultdict(list)
    for phase in phases:
        if phase.duration_s is not None:
            is_over = phase.started is None or phase.started + phase.duration_s <= settled
            repeats[phase.name or ""].append((phase.duration_s, is_over))
        elif is_live and phase.started == latest_start:
            repeats[phase.name or ""].append((max(0, now - latest_start), False))
    total_s = sum(duration_s for each in repeats.values() for duration_s, _ in each)
    for name, each in repeats.items():
        over = [duration_s for duration_s, is_over in each if is_over]
        durations = over or [duration_s for duration_s, _ in each]
        yield name, Timing(sum(durations) / len(durations), len(durations), max(durations), total_s, bool(over))


def _timings_by_exchange(facts: JobFacts) -> Steps[dict[str, dict[str, Timing]]]:
    durations: dict[tuple[str, str], list[float]] = defaultdict(list)
    for sample in facts.samples:
        if sample.status == "ok" and sample.name and sample.process and sample.elapsed_s is not None:
            durations[sample.name, sample.process].append(sample.elapsed_s)
    yield
    timings: dict[str, dict[str, Timing]] = defaultdict(dict)
    period_s = facts.samples[0].started - facts.samples[-1].started if durations else 0
    for (name, process), each in durations.items():
        if facts.is_worker(process):
            timings[f"per {name}"][process] = Timing(sum(each) / len(each), len(each), max(each), period_s)
    return timings


def _finding(facts: JobFacts, outlier: Outlier, count: int) -> Finding:
    mean_s, median_s = outlier.timing.mean_s, outlier.median_s
    ratio = mean_s / median_s
    return Finding(
        "straggler",
        f"{facts.label(outlier.process)} takes {ratio:,.1f}x the job's median {outlier.activity}: "
        f"{format_duration(mean_s)} against {format_duration(median_s)}{and_more(count)}",
        {"ratio": ratio, "mean_s": mean_s, "median_s": median_s, "compared": outlier.peers},
        process=outlier.process,
        node=facts.node_of(outlier.process),
    )
