"""The rule for a job whose workers all wait on one lock or one service."""

from collections import Counter
from collections.abc import Collection, Mapping
from statistics import fmean

from jobtop.protocol.events import Process
from jobtop.views.findings.facts import SAMPLED_ROWS, JobFacts, brief
from jobtop.views.findings.finding import Finding
from jobtop.views.findings.time_shares import exchange_shares, exchanges_known_since, span_of
from jobtop.views.job_gpus import may_idle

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
    if may_idle(facts.job) or len(facts.processes) < 2:
        return None
    return _lock_wait(facts) or _exchange_wait(facts)


def _is_judged(facts: JobFacts, process: Process, since: float = 0) -> bool:
    """Return whether a process is a present worker of the job, and has been seen for long enough."""
    if not facts.is_worker(process.id) or (facts.is_running and process.run_ended is not None):
        return False
    span = span_of(facts, process)
    return span is not None and span[1] - max(since, span[0]) >= _SHORTEST_S


def _lock_wait(facts: JobFacts) -> Finding | None:
    locks = {
        each.id: spent
        for each in facts.processes.values()
        if (spent := each.time_spent) and "lock" in spent and _is_judged(facts, each)
    }
    if not locks:
        return None
    [(lock, _)] = Counter(spent["lock"] for spent in locks.values()).most_common(1)
    percents = {key: spent.get("lock_percent", 0) for key, spent in locks.items() if spent["lock"] == lock}
    return _finding(facts, percents, f"for a lock on {brief(lock)}", exchange=None)


def _exchange_wait(facts: JobFacts) -> Finding | None:
    ids = {each.process for each in facts.samples} | {row.process for row in facts.overdue}
    workers = [process for key in sorted(filter(None, ids)) if (process := facts.processes.get(key))]
    cpu_percents = {each.id: percent for each in workers if (percent := _cpu_percent(each)) is not None}
    if len(cpu_percents) < 2 or fmean(cpu_percents.values()) > _MAX_CPU_PERCENT:
        return None
    # A full sample is evidence enough, however short a time it covers.
    since = exchanges_known_since(facts) if len(facts.samples) < SAMPLED_ROWS else 0
    work = _names_of_work(facts)
    shares = {
        key: waits
        for key, own in exchange_shares(facts).items()
        if key in cpu_percents
        and _is_judged(facts, facts.processes[key], since)
        and (waits := {name: percent for name, percent in own.items() if name not in work})
    }
    if not shares:
        return None
    [(name, _)] = Counter(next(iter(own)) for own in shares.values()).most_common(1)
    percents = {key: own[name] for key, own in shares.items() if name in own}
    return _finding(facts, percents, f"on {brief(name)}", exchange=name)


def _names_of_work(facts: JobFacts) -> set[str | None]:
    """Return the names of the whole job's phases. Exchanges so named are their tasks, however little CPU they use."""
    return {phase.name for phase in facts.cluster.jobs.phases.of(facts.job.id) if phase.process is None}


def _cpu_percent(process: Process) -> float | None:
    """Return the share of its time in which a process uses or wants a CPU, if that is known."""
    spent = process.time_spent
    if spent and "on_cpu_percent" in spent:
        return spent["on_cpu_percent"] + spent.get("cpu_wait_percent", 0)
    return process.cpu_percent


def _count_peers(facts: JobFacts, ids: Collection[str]) -> int:
    """Return how many workers there are like these. A job's shells and launchers have other names, or are parents."""
    names, parents = {facts.processes[key].name for key in ids}, {facts.processes[key].parent for key in ids}
    alike = (each for each in facts.processes.values() if each.name in names)
    return sum(each.id in ids or (each.id not in parents and _is_judged(facts, each)) for each in alike)


def _finding(facts: JobFacts, percents: Mapping[str, float], what: str, exchange: str | None) -> Finding | None:
    waiting = [percent for percent in percents.values() if percent >= _MIN_OWN_PERCENT]
    if len(waiting) < 2 or fmean(waiting) < MIN_MEAN_PERCENT:
        return None
    total = _count_peers(facts, percents)
    if len(waiting) < min(total - 1, _MIN_WAITING_SHARE * total):
        return None
    who = f"all {total:,} workers" if len(waiting) == total else f"{len(waiting):,} of {total:,} workers"
    text = f"{who} wait {what}, for {fmean(waiting):.0f}% of their time"
    evidence = {"wait_percent": round(fmean(waiting), 1), "count": len(waiting), "workers": total}
    return Finding("shared_wait", text, evidence, exchange=exchange)
