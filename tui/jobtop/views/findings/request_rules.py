"""The rules for a job's request: why it waits or will never start, and what it should ask for next time."""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

from jobtop.protocol.events import FINISHED_JOB_STATES, Job
from jobtop.text.plurals import pluralize
from jobtop.text.units import format_age, format_number, format_size
from jobtop.views.efficiency import elapsed_s
from jobtop.views.findings.facts import JobFacts
from jobtop.views.findings.finding import Finding
from jobtop.views.findings.rules import blocked_wait, explain_wait, stuck
from jobtop.views.syntax import Request, in_words, syntax_of

MIN_RUN_S = 60
"""A shorter run has had too few samples to show what the job needs."""
MEMORY_HEADROOM = 1.25
TIME_HEADROOM = 1.5
CPU_HEADROOM = 1.2
WORTH_CHANGING = 0.7
"""Less is advised only if it is at most this share of what was asked for."""
GROWTH = 2
"""After a kill, how much more to ask for. The run does not show how much it would have needed."""
_MIB, _GIB = 2**20, 2**30
_LEAST_MEMORY_BYTES = 100 * _MIB
_ONE_THREAD_CORES = 1.05


def never_starts(facts: JobFacts) -> Finding | None:
    """Find that waiting will not help a job."""
    if _is_waiting(facts) and (facts.job.wait or {}).get("never_starts"):
        subject = "the rest will" if facts.job.state == "running" else "will"
        return Finding("never_starts", f"{subject} never start: {explain_wait(facts)}", _waited(facts))
    return None


def waiting(facts: JobFacts) -> Finding | None:
    """Explain why a job, or the rest of an array, has not started."""
    if not _is_waiting(facts) or never_starts(facts):
        return None
    # One wait gives one finding, and a bare reason adds nothing to an exchange that is stuck.
    is_stuck = blocked_wait(facts) if facts.job.wait else stuck(facts)
    return None if is_stuck else Finding("waiting", explain_wait(facts), _waited(facts))


def _is_waiting(facts: JobFacts) -> bool:
    job = facts.job
    if job.state in FINISHED_JOB_STATES or facts.is_counted_by_parent:
        return False
    return bool(job.wait or (job.state == "pending" and job.reason))


def _waited(facts: JobFacts) -> dict[str, float]:
    submitted = facts.job.submitted
    return {} if submitted is None else {"waited_s": max(0, int(facts.known_until("jobs") - submitted))}


class _Advice(NamedTuple):
    request: Request
    reason: str
    evidence: dict[str, float]


def over_requested(facts: JobFacts) -> Finding | None:
    """Say what a finished job should ask for next time: more after a kill at a limit, and less if it used little."""
    job = facts.job
    if facts.is_counted_by_parent or not (job.used or job.exceeded or facts.cluster.jobs.has_tasks(job.id)):
        return None
    tasks = facts.cluster.jobs.tasks_of(job.id)
    runs = tasks or [job]
    is_whole = job.state == "completed" and (not tasks or len(tasks) >= (job.work_total or 0))
    limits = [
        each.memory_limit_bytes or 0 for each in facts.processes.values() if job.cause and each.cause == job.cause
    ]
    advice = _advise_more(runs, max(limits, default=0)) or (_advise_less(runs) if is_whole else None)
    if advice is None:
        return None
    options = syntax_of(facts.cluster).options(advice.request)
    text = f"next time ask for {options or in_words(advice.request)}: {advice.reason}"
    return Finding("over_requested", text, advice.evidence, options=options)


def _advise_more(runs: Sequence[Job], process_limit_bytes: float) -> _Advice | None:
    """Advise after a kill. `process_limit_bytes` is that of the killed processes, where each has its own."""
    request, reasons, evidence = Request(), [], dict[str, float]()

    def subject(killed: Sequence[Job]) -> str:
        return "it" if len(runs) == 1 else pluralize(len(killed), "task")

    if killed := [run for run in runs if run.exceeded == "memory" and (process_limit_bytes or _node_memory_asked(run))]:
        limit = process_limit_bytes or max(map(_node_memory_asked, killed))
        peak = max((run.used or {}).get("node_memory_bytes", 0) for run in runs)
        memory = _round_memory(max(GROWTH * limit, MEMORY_HEADROOM * peak))
        request = request._replace(node_memory_bytes=memory)
        reasons.append(f"{subject(killed)} ran out of memory at the limit of {format_size(limit)}")
        evidence |= {"memory_limit_bytes": limit, "advised_memory_bytes": memory}
    if killed := [run for run in runs if run.exceeded == "time" and run.time_limit_s]:
        limit = max(run.time_limit_s or 0 for run in killed)
        time_s = _round_time(GROWTH * limit)
        request = request._replace(time_s=time_s)
        reasons.append(f"{subject(killed)} ran out of time at the limit of {format_age(limit)}")
        evidence |= {"time_limit_s": limit, "advised_time_s": time_s}
    return _Advice(request, f"{', and '.join(reasons)}, so the true need is unknown", evidence) if reasons else None


def _advise_less(runs: Sequence[Job]) -> _Advice | None:
    """Advise by the run that used most, if all of them completed, and those that lasted were sampled."""
    lasting = [run for run in runs if (elapsed_s(run) or 0) >= MIN_RUN_S]
    if not lasting or any(run.state != "completed" or not run.used or run.used.get("is_partial") for run in runs):
        return None
    if not all({"memory_bytes", "cpu_s"} <= (run.used or {}).keys() for run in lasting):
        return None
    request, uses, evidence = Request(), [], dict[str, float]()

    asked_memory = max(map(_node_memory_asked, runs))
    peak = max(used.get("node_memory_bytes") or used.get("memory_bytes", 0) for run in runs if (used := run.used))
    if (memory := _round_memory(MEMORY_HEADROOM * peak)) <= WORTH_CHANGING * asked_memory:
        request = request._replace(node_memory_bytes=memory)
        share = f"{format_size(peak)} of {format_size(asked_memory)}"
        uses.append(f"at most {share} on a node" if len(lasting[0].nodes or ()) > 1 else share)
        evidence |= {"memory_bytes": peak, "memory_limit_bytes": asked_memory, "advised_memory_bytes": memory}

    asked_s, longest_s = max(run.time_limit_s or 0 for run in runs), max(elapsed_s(run) or 0 for run in runs)
    if (time_s := _round_time(TIME_HEADROOM * longest_s)) <= WORTH_CHANGING * asked_s:
        request = request._replace(time_s=time_s)
        uses.append(f"{format_age(longest_s)} of {format_age(asked_s)}")
        evidence |= {"time_s": longest_s, "time_limit_s": asked_s, "advised_time_s": time_s}

    busiest = max(lasting, key=_cores_used)
    if per_rank := _fewer_cpus_per_rank(busiest):
        ranks, cores, cpus = (busiest.used or {}).get("ranks"), _cores_used(busiest), busiest.cpus or 0
        # Where memory comes with each CPU, fewer CPUs would take some away.
        kept_memory = request.node_memory_bytes or ceil(asked_memory / _MIB) * _MIB or None
        request = request._replace(node_memory_bytes=kept_memory, cpus_per_rank=per_rank, ranks=None if ranks else 1)
        uses.append(f"{cores:,.1f} of {format_number(cpus)} CPUs")
        evidence |= {"cores": cores, "cpus": cpus, "advised_cpus": per_rank * (ranks or 1)}
    if not uses:
        return None
    subject = "it" if len(runs) == 1 else f"the most demanding of {len(runs):,} tasks"
    return _Advice(request, f"{subject} used {', '.join(uses)}", evidence)


def _fewer_cpus_per_rank(run: Job) -> int | None:
    """Return how many CPUs each rank needs, if that is clearly fewer than it had."""
    ranks = (run.used or {}).get("ranks")
    if not ranks and len(run.nodes or ()) > 1:
        return None
    cores = _cores_used(run) / (ranks or 1)
    per_rank = 1 if cores <= _ONE_THREAD_CORES else ceil(CPU_HEADROOM * cores)
    return per_rank if per_rank * (ranks or 1) <= WORTH_CHANGING * (run.cpus or 0) else None


def _cores_used(run: Job) -> float:
    return (run.used or {}).get("cpu_s", 0) / (elapsed_s(run) or 1)


def _node_memory_asked(run: Job) -> float:
    return (run.memory_request_bytes or run.memory_limit_bytes or 0) / len(run.nodes or [None])


def _round_memory(size_bytes: float) -> int:
    if size_bytes <= 10 * _LEAST_MEMORY_BYTES:
        step = _LEAST_MEMORY_BYTES
    else:
        step = _GIB // 2 if size_bytes < 2 * _GIB else _GIB
    return max(1, ceil(size_bytes / step)) * step


def _round_time(seconds: float) -> int:
    step = 300 if seconds <= 3600 else 900 if seconds <= 6 * 3600 else 3600
    return max(1, ceil(seconds / step)) * step


REQUEST_RULES = (never_starts, waiting, over_requested)
