"""The rule for a job whose workers all wait on one lock or one service."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean

from jobtop.protocol.events import Process
from jobtop.views.findings.facts import SAMPLED_ROWS, JobFacts, brief
from jobtop.views.findings.finding import Finding
from jobtop.views.findings.time_shares import exchange_shares, exchanges_known_since, span_of

MIN_MEAN_PERCENT = 50
_MIN_OWN_PERCENT = 25
"""A worker counts as waiting from this share of its time."""
_MIN_WAITING_SHARE = 0.75
"""Of the workers. One may hold the lock, or do something else."""
_MAX_CPU_PERCENT = 50
"""With more, the exchange is their work and not a wait."""
_SHORTEST_S = 5


def shared_wait(facts: JobFacts) -> Finding | None:
    """Find that nearly all of a job's workers spend most of their time waiting for the same thing."""
    if facts.job.kind in ("service", "reservation"):
        return None
    processes = facts.unfinished if facts.is_running else list(facts.processes.values())
    workers = [each for each in processes if facts.is_worker(each.id) and _has_run_long_enough(facts, each, since=0)]
    return None if len(workers) < 2 else _lock_wait(workers) or _exchange_wait(facts, workers)


def _has_run_long_enough(facts: JobFacts, process: Process, since: float) -> bool:
    span = span_of(facts, process)
    return span is not None and span[1] - max(since, span[0]) >= _SHORTEST_S


def _lock_wait(workers: Sequence[Process]) -> Finding | None:
    locks = {each.id: spent for each in workers if (spent := each.time_spent) and "lock" in spent}
    if not locks:
        return None
    [(lock, _)] = Counter(spent["lock"] for spent in locks.values()).most_common(1)
    percents = {key: spent.get("lock_percent", 0) for key, spent in locks.items() if spent["lock"] == lock}
    return _finding(_peers(workers, percents), percents, f"for a lock on {brief(lock)}", exchange=None)


def _exchange_wait(facts: JobFacts, workers: Sequence[Process]) -> Finding | None:
    workers = [each for each in workers if _cpu_percent(each) is not None]
    if len(workers) < 2 or not (facts.samples or facts.overdue):
        return None
    if len(facts.samples) < SAMPLED_ROWS:
        since = exchanges_known_since(facts)
        workers = [each for each in workers if _has_run_long_enough(facts, each, since)]
    shares = exchange_shares(facts)
    largest = Counter(next(iter(shares[each.id])) for each in workers if each.id in shares)
    if not largest:
        return None
    [(name, _)] = largest.most_common(1)
    percents = {each.id: shares[each.id][name] for each in workers if name in shares.get(each.id, ())}
    if fmean(_cpu_percent(each) or 0 for each in workers if each.id in percents) > _MAX_CPU_PERCENT:
        return None
    return _finding(_peers(workers, percents), percents, f"on {brief(name)}", exchange=name)


def _cpu_percent(process: Process) -> float | None:
    """Return the share of its time in which a process uses or wants a CPU, if that is known."""
    spent = process.time_spent
    if spent and "on_cpu_percent" in spent:
        return spent["on_cpu_percent"] + spent.get("cpu_wait_percent", 0)
    return process.cpu_percent


def _peers(workers: Sequence[Process], waiting: Mapping[str, float]) -> int:
    """Return how many workers there are like the waiting ones. A job's shells and launchers have other names."""
    own = [each for each in workers if each.id in waiting]
    names, parents = {each.name for each in own}, {each.parent for each in own}
    return sum(each.name in names and (each.id in waiting or each.id not in parents) for each in workers)


def _finding(total: int, percents: Mapping[str, float], what: str, exchange: str | None) -> Finding | None:
    waiting = [percent for percent in percents.values() if percent >= _MIN_OWN_PERCENT]
    if len(waiting) < max(2, min(total - 1, _MIN_WAITING_SHARE * total)) or fmean(waiting) < MIN_MEAN_PERCENT:
        return None
    who = f"all {total:,} workers" if len(waiting) == total else f"{len(waiting):,} of {total:,} workers"
    text = f"{who} wait {what}, for {fmean(waiting):.0f}% of their time"
    evidence = {"wait_percent": round(fmean(waiting), 1), "count": len(waiting), "workers": total}
    return Finding("shared_wait", text, evidence, exchange=exchange)
