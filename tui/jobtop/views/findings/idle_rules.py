"""The rules for ranks and GPUs that do no work, and for GPUs that have a fault."""

from collections.abc import Sequence

from jobtop.protocol.events import Process
from jobtop.text.units import format_age, format_number
from jobtop.views.findings.facts import JobFacts, and_more, brief
from jobtop.views.findings.finding import Finding
from jobtop.views.gpus import describe_gpu
from jobtop.views.job_gpus import IDLE_AFTER_S, gpus_of, may_idle

IDLE_RANK_AFTER_S = 60
_WORKING_PERCENT = 20
"""Of one core, for a step."""
_WORKED_WITHIN_S = 30


def idle_rank(facts: JobFacts) -> Finding | None:
    """Find a rank that has used no CPU for a while, when other ranks of its step do."""
    by_parent: dict[str | None, list[Process]] = {}
    for process in facts.unfinished:
        if process.idle_s is not None and process.rank is not None and not process.stale:
            by_parent.setdefault(process.parent, []).append(process)
    idle: list[Process] = []
    most_work = True
    for parent, ranks in by_parent.items():
        own = [each for each in ranks if (each.idle_s or 0) >= IDLE_RANK_AFTER_S]
        if own and _has_working_rank(ranks, facts.processes.get(parent or "")):
            idle += own
            most_work = most_work and (len(ranks) == 1 or 2 * len(own) <= len(ranks))
    if not idle:
        return None
    worst = max(idle, key=lambda each: (each.idle_s or 0, -(each.rank or 0)))
    idle_s = worst.idle_s or 0
    others = "the others work" if most_work else "a few others work"
    text = f"{facts.label(worst.id)} has used no CPU for {format_age(idle_s)}{and_more(len(idle))}, while {others}"
    return Finding("idle_rank", text, {"idle_s": idle_s, "count": len(idle)}, process=worst.id, node=worst.node)


def _has_working_rank(ranks: Sequence[Process], step: Process | None) -> bool:
    """Return whether any of a step's ranks works. Where only one is known, the step's own use says so."""
    if len(ranks) == 1:
        return step is not None and not step.stale and (step.cpu_percent or 0) >= _WORKING_PERCENT
    return any((each.idle_s or 0) < _WORKED_WITHIN_S for each in ranks)


def idle_gpus(facts: JobFacts) -> Finding | None:
    """Find that a job has held GPUs for minutes without using them."""
    job = facts.job
    if not facts.is_running or may_idle(job):
        return None
    rows = [row for row in gpus_of(facts.cluster, job) if row.is_current]
    held = max(len(rows), job.gpus or 0)
    if any("busy_percent" in row.gpu for row in rows):
        idle = [row.gpu["idle_s"] for row in rows if row.is_idle]
        count, idle_s = float(len(idle)), min(idle, default=0)
    else:
        count, idle_s = held, _steps_gpu_idle_s(facts)
    if not count or idle_s < IDLE_AFTER_S:
        return None
    if held <= 1:
        subject = "its GPU has"
    elif count == held:
        subject = f"all {format_number(held)} of its GPUs have"
    else:
        subject = f"{format_number(count)} of its {format_number(held)} GPUs {'has' if count == 1 else 'have'}"
    text = f"{subject} been idle for {format_age(idle_s)}"
    return Finding("idle_gpus", text, {"count": count, "gpus": held, "idle_s": idle_s})


def _steps_gpu_idle_s(facts: JobFacts) -> float:
    """Return for how long a scheduler has seen no step use a GPU."""
    steps = [each for each in facts.unfinished if each.role == "step"]
    # A step that has no process has no GPU figure either, and one whose usage is unknown may be at work.
    judged = [each for each in steps if each.gpu_percent is not None or each.rss_bytes != 0]
    if not judged or any(each.stale or each.gpu_idle_s is None for each in judged):
        return 0
    ends = [each.run_ended for each in facts.processes.values() if each.role == "step" and each.run_ended]
    return min([*(each.gpu_idle_s or 0 for each in judged), *map(facts.age_of, ends)])


def gpu_fault(facts: JobFacts) -> Finding | None:
    """Find a GPU of a running job that its driver warns of."""
    faulty = [row for row in gpus_of(facts.cluster, facts.job) if row.is_current and row.gpu.get("warning")]
    if not faulty or not facts.is_running:
        return None
    first = faulty[0]
    where = f" on {first.node}" if first.node else ""
    text = f"GPU {describe_gpu(first)}{where}: {brief(first.gpu['warning'])}{and_more(len(faulty))}"
    return Finding("gpu_fault", text, {"count": len(faulty)}, node=first.node)
