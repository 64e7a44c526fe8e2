"""The rules for failures: a failed node, a crash loop, and failed tasks or processes.

A failure is an event, so its finding is current for a while, and then marked as past. It is past at once if it has been
put right: the node is back, or the job has completed after all.
"""

import re
from collections import Counter

from jobtop.model.failures import UNKNOWN_CAUSE, cause_of
from jobtop.model.jobs.table import end_of
from jobtop.protocol.events import Job, Process
from jobtop.text.plurals import pluralize
from jobtop.views.base.words import Noun, word_for
from jobtop.views.failure_groups import group_failures
from jobtop.views.failures import Failures, commonest, failures_of
from jobtop.views.findings.facts import JobFacts, and_more, brief, known
from jobtop.views.findings.finding import CURRENT_S, KEPT_S, Finding
from jobtop.views.outages import Victim

MIN_RESTARTS = 3


def node_down(facts: JobFacts) -> Finding | None:
    """Find the nodes that went down or were lost while the job ran on them."""

    def is_past(victim: Victim) -> bool:
        return victim.outage.until is not None or facts.age_of(victim.over_at) > CURRENT_S

    recent = [victim for victim in facts.victims if facts.age_of(victim.over_at) <= KEPT_S]
    victims = [victim for victim in recent if not is_past(victim)] or recent
    if not victims:
        return None
    first = min(victims, key=lambda victim: (victim.outage.node, facts.age_of(victim.over_at)))
    outage, count = first.outage, len({victim.outage.node for victim in victims})
    what = f"{outage.node} {'is' if outage.until is None else 'was'} {outage.state}"
    what += f": {brief(outage.reason)}" if outage.reason else ""
    was_requeued = any(change.kind == "job" and change.cause is None for change in facts.interruptions)
    text = what + and_more(count) + ("; the job was requeued" if was_requeued and facts.job.state != "unknown" else "")
    names = facts.job.nodes or {each.node for each in (facts.unfinished or facts.processes.values())}
    evidence: dict[str, float] = {"count": count, "nodes": max(count, len(names))}
    return Finding(
        "node_down", text, evidence, node=outage.node, time=first.over_at, is_past=is_past(first), outage=what
    )


def restarting(facts: JobFacts) -> Finding | None:
    """Find processes that fail and are started again, over and over. Failing that, find a job that is."""
    logged = [change for change in facts.interruptions if change.cause or change.kind == "job"]
    counts = Counter((change.kind, change.id) for change in logged)
    latest = {(change.kind, change.id): change for change in logged}
    found = []
    for process in facts.processes.values():
        change = latest.get(("process", process.id))
        count = process.restarts or counts["process", process.id]
        is_waiting = bool(process.restarting) and process.run_ended is None
        if is_waiting or count >= MIN_RESTARTS:
            time = None if is_waiting else process.restarted or (change.time if change else None)
            if is_waiting or (time is not None and facts.age_of(time) <= KEPT_S):
                cause = process.cause or (change.cause if change else None)
                found.append((_is_over(facts, process, time), -count, process.id, time, cause))
    if found:
        is_past, negated_count, process_id, time, cause = min(found, key=lambda each: each[:3])
        others = sum(each[0] == is_past for each in found)
        restarts = pluralize(-negated_count, "restart")
        quote = _quote_own_error(facts, facts.processes[process_id])
        text = f"crash loop{f': {brief(cause)}' if cause else ''}{quote}; {restarts} of {facts.label(process_id)}"
        evidence: dict[str, float] = {"restarts": -negated_count, "count": others}
        node = facts.node_of(process_id)
        return Finding("restarting", text + and_more(others), evidence, process_id, node, time=time, is_past=is_past)
    # A job may also stop running between its steps, or in a rollout, so its source's own count is the most.
    count = counts["job", facts.job.id]
    if (count := count if facts.job.restarts is None else min(count, facts.job.restarts)) < MIN_RESTARTS:
        return None
    change = latest["job", facts.job.id]
    text = f"restarted {count:,} times" + (f": {brief(change.reason)}" if change.reason else "")
    is_past = _is_over(facts, facts.job, change.time)
    return Finding("restarting", text, {"restarts": count, "count": 1}, time=change.time, is_past=is_past)


def _is_over(facts: JobFacts, record: Job | Process, time: float | None) -> bool:
    has_ended = end_of(facts.job) is not None or (isinstance(record, Process) and record.run_ended is not None)
    return has_ended or facts.age_of(time) > CURRENT_S


def failed(facts: JobFacts) -> Finding | None:
    """Count a job's failed tasks or processes by cause, or give the cause of the job's own failure."""
    if facts.is_counted_by_parent:
        return None
    failures = failures_of(facts.cluster, facts.job)
    if failures is None:
        return _failed_earlier(facts)
    first = min(failures.records, key=lambda record: (cause_of(record) != commonest(failures.causes)[0][0], record.id))
    text = _describe(failures.causes, failures.total, _noun_for(facts, first), _quote_error(facts, failures))
    if failures.causes.total() == 1 and first.reason and first.reason not in text:
        text = _with_reason(text, first, first.reason)
    evidence: dict[str, float] = {"count": failures.causes.total(), "causes": len(failures.causes)}
    if failures.total is not None:
        evidence["total"] = failures.total
    ends = known(_end_of(facts, record) for record in failures.records)
    time = max(ends or [change.time for change in facts.interruptions if change.cause], default=None)
    is_past = facts.job.state == "completed" and first is not facts.job and isinstance(first, Process)
    process, node = (first.id, first.node) if isinstance(first, Process) else (None, None)
    return Finding(
        "failed", text, evidence, process, node, time=time, is_past=is_past or facts.age_of(time) > CURRENT_S
    )


def _quote_error(facts: JobFacts, failures: Failures) -> str:
    """Return what follows the commonest cause: its commonest error line, with a count unless all of them have it."""
    cause, count = commonest(failures.causes)[0]
    jobs = [each for each in failures.records if isinstance(each, Job) and each.last_error and cause_of(each) == cause]
    if not jobs:
        # A single failure's sentence has its whole reason.
        quotes = [_quote_own_error(facts, each) for each in failures.records if cause_of(each) == cause]
        return quotes[0] if len(set(quotes)) == 1 and len(failures.records) > 1 else ""
    group = group_failures(facts.cluster, facts.job.id, jobs)[0]
    share = "" if len(group.tasks) == count else f"{len(group.tasks):,} of them with "
    like = "errors like " if group.has_varied_errors else ""
    return f', {share}{like}"{brief(group.error or "")}"'


def _noun_for(facts: JobFacts, record: Job | Process | None) -> Noun:
    """Return the word for a failed record. The job itself stands for its work items, and None for a process."""
    if isinstance(record, Job):
        return Noun("work item", "work items") if record.id == facts.job.id else Noun("task", "tasks")
    if record is not None and record.role == "step":
        return Noun("step", "steps")
    # A source's word is for what it lists itself, and not for the processes inside that.
    return word_for("process", [] if record is not None and record.parent else [facts.cluster])


def _quote_own_error(facts: JobFacts, record: Job | Process) -> str:
    """Quote the job's error line, if it is part of this record's reason."""
    error = facts.job.last_error
    return f', "{brief(error)}"' if error and error in (record.reason or "") else ""


def _with_reason(text: str, record: Job | Process, reason: str) -> str:
    """Add the reason for a single failure to its sentence, without giving the cause twice."""
    cause = cause_of(record)
    if reason.startswith(cause + ";") and text.endswith(cause):
        return text.removesuffix(cause) + brief(reason)
    return text if isinstance(record, Job) and f": {cause}" in reason else f"{text} ({brief(reason)})"


def _failed_earlier(facts: JobFacts) -> Finding | None:
    """Find failures that no record shows any longer, because what failed has been retried or removed."""
    latest = {(change.kind, change.id): change for change in facts.interruptions if change.cause}
    if not latest or restarting(facts):
        return None
    if own := latest.get(("job", facts.job.id)):
        # The processes that failed with it are the same failure.
        latest = {("job", facts.job.id): own}
    causes = Counter(change.cause or "" for change in latest.values())
    time = max(change.time for change in latest.values())
    text = _describe(causes, 1 if list(latest) == [("job", facts.job.id)] else None, _noun_for(facts, None))
    return Finding("failed", text, {"count": len(latest), "causes": len(causes)}, time=time, is_past=True)


def _end_of(facts: JobFacts, record: Job | Process) -> float | None:
    return end_of(record) if isinstance(record, Job) else record.run_ended or end_of(facts.job)


def _describe(causes: Counter[str], total: int | None, noun: Noun, quote: str = "") -> str:
    """Word counts of causes, as in `9 of 200 tasks failed with exit 1; 2 TIMEOUT`. A total of 1 is the job itself."""
    (cause, count), *others = named = commonest(causes)
    # Such as `killed at its memory limit`, `out of memory` or `faulty`, which cannot follow `with`.
    is_predicate = re.match(r"[a-z]+(ed\b|$)|out of ", cause) is not None
    if total == 1:
        how = "" if cause == UNKNOWN_CAUSE else f"{':' if is_predicate else ' with'} {brief(cause)}"
        return f"failed{how}{quote}"
    is_verdict = is_predicate or (cause.isidentifier() and not cause.endswith(("Error", "Exception")))
    how_many = f"{count:,} of {pluralize(total, *noun)}" if total else pluralize(count, *noun)
    verb = "ran " if cause.startswith("out of ") else "" if is_verdict else "failed with "
    parts = [f"{how_many} {verb}{brief(cause)}{quote}"]
    parts += [f"{count:,} {brief(cause)}" for cause, count in others]
    if rest := causes.total() - sum(count for _, count in named):
        parts.append(f"{rest:,} otherwise")
    return "; ".join(parts)


FAILURE_RULES = (node_down, restarting, failed)
