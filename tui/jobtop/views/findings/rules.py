"""The rules for what holds a job up, stragglers apart. Each gives at most one finding, which names the worst case."""

from collections import Counter
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from jobtop.model.cluster import Cluster
from jobtop.model.exchanges.rows import ExchangeRow
from jobtop.model.exchanges.slow_thresholds import NEVER_SLOW_S
from jobtop.model.exchanges.tracker import seconds_between
from jobtop.model.jobs.table import end_of
from jobtop.protocol.compatibility import is_own_run
from jobtop.protocol.events import Process
from jobtop.text.units import format_age, format_duration, format_number, format_size
from jobtop.views.base.columns import Entry
from jobtop.views.findings.facts import (
    MIN_SLOW_EXCHANGES,
    NEAR_LIMIT,
    STALLED_AFTER_S,
    JobFacts,
    and_more,
    brief,
    known,
)
from jobtop.views.findings.finding import Finding
from jobtop.views.findings.idle_rules import gpu_fault, idle_gpus, idle_rank
from jobtop.views.findings.shared_wait import shared_wait
from jobtop.views.job_gpus import may_idle
from jobtop.views.job_notes import describe_start, due_of
from jobtop.views.jobs import work_count
from jobtop.views.processes import gc_percent

_LONG_START_S = 300
"""To pull a container's image can take minutes."""
IDLE_SHARE = 0.15
IDLE_AFTER_S = 60
STALLED_AFTER_ITEMS = 3
"""A job has stalled only after this many times what a work item usually takes."""
MIN_SWAP_BYTES = 64 * 2**20
MIN_SWAP_SHARE = 0.1
MIN_GC_PERCENT = 20
MIN_GC_S = 1
_REPORTING_LAG_S = 10


def memory_limit(facts: JobFacts) -> Finding | None:
    """Find that a job's memory use is near its limit, or else that a process's is near its own."""
    if limit := facts.job.memory_limit_bytes:
        used = sum(known(process.rss_bytes for process in _counted_processes(facts) if _is_memory_conclusive(process)))
        if used >= NEAR_LIMIT * limit:
            return Finding("memory_limit", _near_limit(used, limit), {"rss_bytes": used, "limit_bytes": limit})
    found = [
        (used, limit, process)
        for process in facts.unfinished
        if (limit := process.memory_limit_bytes) and (used := process.rss_bytes or 0) >= NEAR_LIMIT * limit
        if _is_memory_conclusive(process)
    ]
    if not found:
        return None
    used, limit, worst = max(found, key=lambda each: each[0] / each[1])
    text = f"{facts.label(worst.id)} is {_near_limit(used, limit)}{and_more(len(found))}"
    return Finding("memory_limit", text, {"rss_bytes": used, "limit_bytes": limit}, process=worst.id, node=worst.node)


def _near_limit(used: float, limit: float) -> str:
    return f"near its memory limit: {format_size(used)} of {format_size(limit)} in use ({used / limit:.0%})"


def _is_memory_conclusive(process: Process) -> bool:
    # The kernel gives file cache back before it kills anything, so a figure that includes it proves nothing.
    return not process.stale and not process.rss_includes_cache


def time_limit(facts: JobFacts) -> Finding | None:
    """Find that a running job is near or past its time limit."""
    started, limit_s = facts.job.started, facts.job.time_limit_s
    if not facts.is_running or started is None or not limit_s:
        return None
    used_s = seconds_between(started, facts.known_until("jobs"))
    if used_s < NEAR_LIMIT * limit_s:
        return None
    if used_s < limit_s:
        text = f"near its time limit: {format_age(limit_s - used_s)} left of {format_age(limit_s)}"
    else:
        text = f"past its time limit of {format_age(limit_s)}"
    return Finding("time_limit", text, {"time_s": used_s, "limit_s": limit_s})


def stale(facts: JobFacts) -> Finding | None:
    """Find unfinished processes that have stopped reporting."""
    # A step reports nothing itself. It is stale when the scheduler could not be asked, or could not say.
    silent = [process for process in facts.unfinished if process.stale and process.role != "step"]
    if not silent:
        return None
    first = silent[0]
    text = f"{facts.label(first.id)} has stopped reporting{and_more(len(silent))}"
    return Finding(
        "stale", text, {"count": len(silent), "processes": len(facts.unfinished)}, process=first.id, node=first.node
    )


def stuck(facts: JobFacts) -> Finding | None:
    """Find the job's exchanges that have been open for too long."""
    if end_of(facts.job) is not None:
        return None
    # The job's own run waits for nothing, and `time_limit` covers it.
    overdue = [row for row in facts.overdue if not is_own_run(facts.job, row.id, row.name)]
    overdue = [row for row in overdue if not _is_ordinary_start(facts, row) and not _is_explained_wait(facts, row)]
    return blocked_wait(facts) or stuck_among(facts.cluster, overdue, facts.label)


def blocked_wait(facts: JobFacts) -> Finding | None:
    """Find that an obstacle holds up a wait which its source explains. Any other is `waiting` or `never_starts`."""
    if not facts.job.wait or facts.job.wait.get("never_starts"):
        return None
    blocked = [row for row in facts.overdue if row.warning and _is_explained_wait(facts, row)]
    finding = stuck_among(facts.cluster, blocked, facts.label)
    return finding and replace(finding, text=explain_wait(facts))


def _is_explained_wait(facts: JobFacts, row: ExchangeRow) -> bool:
    """Return whether an exchange times the wait that a job's `wait` explains. In an array, other tasks may run."""
    job = facts.job
    if not job.wait or row.process:
        return False
    return row.warning == job.reason if row.warning else job.state == "pending"


def explain_wait(facts: JobFacts) -> str:
    """Say why a job has not started, when it may start, and what its user can do."""
    job, wait = facts.job, facts.job.wait or {}
    text = wait.get("explanation") or f"waiting: {brief(job.reason or 'no reason is given')}"
    if due := due_of(job):
        text += f"; {describe_start(due, facts.cluster.clock.now)}"
    return f"{text}. {wait['advice']}" if wait.get("advice") else text


def _is_ordinary_start(facts: JobFacts, row: ExchangeRow) -> bool:
    """Return whether an exchange is of a process that is starting, with no warning and for no unusual time."""
    process = facts.processes.get(row.process or "")
    if row.warning or process is None or process.init_started is None or process.run_started is not None:
        return False
    return process.init_ended is None and facts.age_of(process.init_started) < _LONG_START_S


def stuck_among(cluster: Cluster, overdue: Sequence[ExchangeRow], label: Callable[[str], str]) -> Finding | None:
    """Return the finding for the oldest overdue exchange, or the oldest with a warning. `label` names a process."""
    # Where a source says that a long life is no fault, it is none, whatever `--slow` says.
    overdue = [row for row in overdue if (row.slow_after_s or 0) < NEVER_SLOW_S]
    # In an outage open exchanges age, but their ends cannot be received.
    if not overdue or all(link.state != "up" for link in cluster.links.values()):
        return None
    row = min(overdue, key=lambda row: (not row.warning, row.started))
    age_s = seconds_between(row.started, cluster.clock.now)
    where = ""
    if row.process:
        where = f" of {label(row.process)}"
    elif row.node:
        where = f" on {row.node}"
    text = f"{row.name or 'an exchange'}{where} has been open for {format_age(age_s)}"
    if row.warning:
        text = f"{brief(row.warning)}; {text}"
    elif row.details:
        text += f": {brief(row.details)}"
    text += and_more(len(overdue))
    return Finding(
        "stuck", text, {"open_s": age_s, "count": len(overdue)}, process=row.process, node=row.node, exchange=row.name
    )


def no_progress(facts: JobFacts) -> Finding | None:
    """Find that a running job has finished no work item for much longer than usual."""
    job, processes = facts.job, facts.processes.values()
    if not facts.is_running or may_idle(job):
        return None
    last = max(known([job.seen_progress, *(process.seen_progress for process in processes)]), default=None)
    if last is None:
        return None
    still_s = seconds_between(last, facts.known_until("jobs", "processes"))
    if still_s < STALLED_AFTER_S:
        return None
    done = work_count("work_done", Entry(facts.cluster, job))
    if not done or (job.work_total is not None and done + (job.work_error or 0) >= job.work_total):
        return None
    if facts.unfinished and all(process.stale for process in facts.unfinished):
        return None
    usual_s = known(process.work_max_s or process.work_avg_s for process in processes)
    if not usual_s and job.started is not None:
        usual_s = [(last - job.started) / done * max(1, len(facts.unfinished))]
    # A phase that began since is other work, which the count of items does not measure.
    phase_starts = known(phase.started for phase in facts.cluster.jobs.phases.of(job.id))
    has_moved_on = job.work_total is None and max(phase_starts, default=0) > last - _REPORTING_LAG_S
    if has_moved_on or still_s < STALLED_AFTER_ITEMS * max(usual_s, default=0):
        return None
    total = f" of {format_number(job.work_total)}" if job.work_total else ""
    text = f"no progress for {format_age(still_s)}: {format_number(done)}{total} done"
    return Finding("no_progress", text, {"still_s": still_s, "work_done": done})


def slow_node(facts: JobFacts) -> Finding | None:
    """Find a node that has far more than its share of the job's slow exchanges."""
    slow = Counter(sample.node for sample in facts.samples if sample.slow and sample.node)
    if not slow:
        return None
    [(node, own_slow)] = slow.most_common(1)
    all_slow = slow.total()
    every = Counter(sample.node for sample in facts.samples if sample.node)
    own, others = every[node], every.total() - every[node]
    if own_slow < MIN_SLOW_EXCHANGES or 2 * own_slow <= all_slow or others < MIN_SLOW_EXCHANGES:
        return None
    # A node that has most of the exchanges has most of the slow ones too, through no fault of its own.
    if own_slow / own < 3 * (all_slow - own_slow) / others:
        return None
    text = f"{node} has {own_slow / all_slow:.0%} of the slow exchanges: {own_slow:,} of {all_slow:,}"
    evidence: dict[str, float] = {
        "slow": own_slow,
        "job_slow": all_slow,
        "exchanges": own,
        "job_exchanges": own + others,
    }
    return Finding("slow_node", text, evidence, node=node)


def _is_swapping(process: Process) -> bool:
    swap = process.swap_bytes or 0
    is_much = swap >= MIN_SWAP_BYTES and swap >= MIN_SWAP_SHARE * (swap + (process.rss_bytes or 0))
    return is_much and process.page_ins != 0 and not process.stale


def swapping(facts: JobFacts) -> Finding | None:
    """Find processes that have much of their memory in swap."""
    found = [
        (process.swap_bytes or 0, process)
        for process in facts.unfinished
        if process.swap_bytes and _is_swapping(process)
    ]
    if not found:
        return None
    swap, worst = max(found, key=lambda pair: pair[0])
    text = f"{facts.label(worst.id)} is swapping: {format_size(swap)} in swap{and_more(len(found))}"
    return Finding("swapping", text, {"swap_bytes": swap, "count": len(found)}, process=worst.id, node=worst.node)


def spilling(facts: JobFacts) -> Finding | None:
    """Find processes that have moved data to disk for lack of memory."""
    found = [process for process in facts.unfinished if process.spilled_bytes and not process.stale]
    if not found:
        return None
    worst = max(found, key=lambda process: process.spilled_bytes or 0)
    spilled = worst.spilled_bytes or 0
    text = f"{format_size(spilled)} is spilled to disk by {facts.label(worst.id)}{and_more(len(found))}"
    return Finding("spilling", text, {"spilled_bytes": spilled, "count": len(found)}, process=worst.id, node=worst.node)


def _is_gc_clearly_low(gc_s: float, process: Process, until: float) -> bool:
    """Rule most processes out by their run time alone, which is much quicker than the share itself."""
    started, ended = process.run_started, process.run_ended
    return started is not None and 100 * gc_s < MIN_GC_PERCENT * ((until if ended is None else ended) - started) - 1


def gc(facts: JobFacts) -> Finding | None:
    """Find processes that spend much of their time collecting garbage."""
    until = end_of(facts.job) or facts.cluster.clock.now
    found = []
    for process in facts.processes.values():
        gc_s = process.gc_s or 0
        if gc_s >= MIN_GC_S and not _is_gc_clearly_low(gc_s, process, until):
            percent = gc_percent(Entry(facts.cluster, process)) or 0
            if percent >= MIN_GC_PERCENT:
                found.append((percent, gc_s, process))
    if not found:
        return None
    percent, gc_s, worst = max(found, key=lambda each: each[0])
    text = f"GC takes {percent:.0f}% of the time of {facts.label(worst.id)}: {format_duration(gc_s)}"
    evidence = {"gc_percent": percent, "gc_s": gc_s, "count": len(found)}
    return Finding("gc", text + and_more(len(found)), evidence, process=worst.id, node=worst.node)


def idle_cpus(facts: JobFacts) -> Finding | None:
    """Find that a job uses few of the CPUs that it holds."""
    job = facts.job
    if may_idle(job) or job.started is None or (cpus := job.cpus or 0) < 2:
        return None
    processes = _counted_processes(facts)
    percents = known(process.cpu_percent for process in processes if not process.stale)
    if not processes or len(percents) < len(processes) or facts.known_until("processes") - job.started < IDLE_AFTER_S:
        return None
    # Steps account for the whole job. Other processes may be only those that report.
    if processes[0].role != "step" and len({process.node for process in processes}) < len(job.nodes or ()):
        return None
    if (cores := sum(percents) / 100) >= IDLE_SHARE * cpus:
        return None
    text = f"using {cores:,.1f} of its {format_number(cpus)} CPUs ({cores / cpus:.0%})"
    return Finding("idle_cpus", text, {"cores": cores, "cpus": cpus})


def _counted_processes(facts: JobFacts) -> list[Process]:
    """Return the processes whose use adds up to the job's. A step's figures already hold those of its processes."""
    return [process for process in facts.unfinished if process.role == "step"] or facts.unfinished


SLOWDOWN_RULES = (
    memory_limit,
    time_limit,
    stale,
    no_progress,
    slow_node,
    swapping,
    spilling,
    gc,
    idle_cpus,
    gpu_fault,
    idle_rank,
    idle_gpus,
    shared_wait,
)
"""All but `stuck`, which the headlines look for as often as for failures."""
