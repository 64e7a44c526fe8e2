"""The share of each process's time that goes to each name of phase and of exchange."""

from collections.abc import Iterable

from jobtop.model.exchanges.slow_thresholds import NEVER_SLOW_S
from jobtop.model.jobs.table import end_of
from jobtop.protocol.events import Process
from jobtop.views.findings.facts import SAMPLED_ROWS, JobFacts

Shares = dict[str, float]
"""Percent by name, the largest first."""
_Spans = dict[str, dict[str, list[tuple[float, float]]]]
"""Starts and ends, by process and then by name."""


def phase_shares(facts: JobFacts) -> dict[str, Shares]:
    """Return the shares of each process that has phases, over its whole run."""
    spans: _Spans = {}
    for phase in facts.cluster.jobs.phases.of(facts.job.id):
        if phase.process and phase.name and phase.started is not None and phase.duration_s is not None:
            own = spans.setdefault(phase.process, {}).setdefault(phase.name, [])
            own.append((phase.started, phase.started + phase.duration_s))
    return _shares(facts, spans, since=0)


def exchange_shares(facts: JobFacts) -> dict[str, Shares]:
    """Return the shares of each process that has exchanges, over the time that the job's sampled ones cover."""
    now, spans = facts.known_until("processes"), _Spans()
    for each in facts.samples:
        # One that is never slow is no wait, but something's whole life.
        is_timed = each.status == "open" or each.elapsed_s is not None
        if each.process and each.name and is_timed and (each.slow_after_s or 0) < NEVER_SLOW_S:
            ended = now if each.status == "open" else each.started + (each.elapsed_s or 0)
            spans.setdefault(each.process, {}).setdefault(each.name, []).append((each.started, ended))
    for row in facts.overdue:
        if row.process and row.name and (row.slow_after_s or 0) < NEVER_SLOW_S:
            spans.setdefault(row.process, {}).setdefault(row.name, []).append((row.started, now))
    return _shares(facts, spans, since=exchanges_known_since(facts))


def exchanges_known_since(facts: JobFacts) -> float:
    """Return from when the sampled exchanges are all of the job's."""
    if not facts.samples:
        return 0
    is_cut = len(facts.samples) >= SAMPLED_ROWS or facts.is_log_cut
    if is_cut:
        # Rows are in the order of their arrival, and a whole exchange arrives as it ends.
        oldest = facts.samples[-1]
        return oldest.started + (0 if oldest.status == "open" else oldest.elapsed_s or 0)
    # A job that was running when its source was first read had exchanges that nobody saw.
    activity = facts.cluster.activity
    watched_since = min(facts.cluster.changes.listed_at.values(), default=activity.now - len(activity.by_second))
    return min(watched_since, *(each.started for each in facts.samples))


def span_of(facts: JobFacts, process: Process) -> tuple[float, float] | None:
    """Return when a process started and ended. For one that runs, the end is the present."""
    started = process.run_started if process.init_started is None else process.init_started
    ended = process.run_ended or end_of(facts.job) or facts.known_until("processes")
    return None if started is None or (process.stale and process.run_ended is None) else (started, ended)


def _shares(facts: JobFacts, spans: _Spans, since: float) -> dict[str, Shares]:
    shares = {}
    for process_id, by_name in spans.items():
        if (process := facts.processes.get(process_id)) is None or (span := span_of(facts, process)) is None:
            continue
        start, end = max(since, span[0]), span[1]
        if end > start:
            own = {name: round(100 * _covered_s(each, start, end) / (end - start), 1) for name, each in by_name.items()}
            if any(own.values()):
                shares[process_id] = {name: own[name] for name in sorted(own, key=lambda name: -own[name]) if own[name]}
    return shares


def _covered_s(spans: Iterable[tuple[float, float]], start: float, end: float) -> float:
    """Return how much of a period the spans cover. Those that overlap, as a process's threads' may, count once."""
    total_s, position = 0.0, start
    for begins, ends in sorted(spans):
        total_s += max(0, min(ends, end) - max(begins, position))
        position = max(position, min(ends, end))
    return total_s
