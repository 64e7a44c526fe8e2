"""Follows a job's dependencies to their cause."""

import re
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import NamedTuple

from jobtop.protocol.events import Wait
from jobtop.sources.slurm.jobs import job_event, job_state, typed_id
from jobtop.sources.slurm.records import JobRecord

MAX_DEPTH = 100
MAX_FOLLOWED = 500
"""How many jobs one explanation looks at in all."""
_LINKS_NAMED = 3
_DEPENDENCY = re.compile(r"([a-z]+):([0-9]+(?:_[0-9]+)?)[^(,?]*(?:\((\w+)\))?")
_NEEDS_A_RUN = ("afterok", "aftercorr", "expand")
"""The kinds of dependency that only a job which runs can meet. Cancelling it meets the others."""
_PREDICATES = {
    "completed": "has completed",
    "cancelled": "was cancelled",
    "running": "is running",
    "paused": "is paused",
}


class _Severity(IntEnum):
    """How a dependency stands, from the best to the worst."""

    WAITING = 0
    NEEDS_ACTION = 1
    NEVER_MET = 2


class _Cause(NamedTuple):
    """The job at the end of a chain of dependencies."""

    severity: _Severity
    chain: tuple[str, ...]
    predicate: str
    """What is said of that job, such as `is held`."""
    advice: str
    """What the user can do. Empty if nothing can fix it."""


def dependency_ids(job: JobRecord) -> list[str]:
    """Return the jobs that one still depends on."""
    return [found[2] for found in _DEPENDENCY.finditer(job.dependency)]


class DependencyTracer:
    """Explains one job's dependencies. `find` gives the records that an id stands for, and `wait_of` one's own wait."""

    def __init__(self, find: Callable[[str], Sequence[JobRecord]], wait_of: Callable[[JobRecord], Wait]) -> None:
        self.unknown: set[str] = set()
        """The ids on the way of which there was no record."""
        self._find = find
        self._wait_of = wait_of
        self._causes: dict[str, _Cause] = {}

    def explain(self, job: JobRecord) -> Wait | None:
        """Return why a job waits for others, or None if it names none."""
        cause = self._worst_of(job, depth=0)
        if cause is None:
            if "singleton" in job.dependency:
                return Wait(explanation="waits for an earlier job of the same name", advice="Wait for that job")
            return None
        first, *rest = cause.chain
        if len(rest) >= _LINKS_NAMED:
            links = f"{first}, and through {len(rest) - 1:,} more for {rest[-1]}"
        else:
            links = ", which waits for ".join(cause.chain)
        text = f"waits for {links}" + (f", which {cause.predicate}" if cause.predicate else "")
        if others := len(dependency_ids(job)) - 1:
            text += f"; {'or else' if '?' in job.dependency else 'and'} for {others:,} more"
        if cause.severity != _Severity.NEVER_MET:
            return Wait(explanation=text, advice=cause.advice)
        advice = f"Cancel it, or clear its dependency: scontrol update job={typed_id(job)} dependency="
        return Wait(explanation=text, advice=cause.advice or advice, never_starts=True)

    def _worst_of(self, job: JobRecord, depth: int) -> _Cause | None:
        """Return the worst cause among dependencies that must all hold, or the mildest where any one will do."""
        if "?" in job.dependency and "singleton" in job.dependency:
            return None
        causes = []
        for kind, job_id, status in _DEPENDENCY.findall(job.dependency):
            cause = self._cause_of(job_id, depth)
            if status == "failed":
                predicate = cause.predicate or ("did not succeed" if kind == "afterok" else "did not end as required")
                cause = _Cause(_Severity.NEVER_MET, (job_id,), predicate if len(cause.chain) == 1 else "has failed", "")
            elif cause.severity == _Severity.NEVER_MET and kind not in _NEEDS_A_RUN:
                advice = f"Cancel {job_id}, or see why it cannot start: jobtop why {job_id}"
                cause = cause._replace(severity=_Severity.NEEDS_ACTION, advice=advice)
            causes.append(cause)
        choose = min if "?" in job.dependency else max
        return choose(causes, key=lambda cause: cause.severity, default=None)

    def _cause_of(self, job_id: str, depth: int) -> _Cause:
        if job_id not in self._causes:
            # Set first, so that a cycle ends here.
            self._causes[job_id] = _Cause(_Severity.WAITING, (job_id,), "", f"Look at that job: jobtop why {job_id}")
            if depth < MAX_DEPTH and len(self._causes) < MAX_FOLLOWED:
                if records := self._find(job_id):
                    self._causes[job_id] = self._cause_in(job_id, records, depth)
                else:
                    self.unknown.add(job_id)
        return self._causes[job_id]

    def _cause_in(self, job_id: str, records: Sequence[JobRecord], depth: int) -> _Cause:
        order = ("running", "pending", "paused", "failed", "cancelled", "completed")
        record = min(records, key=lambda each: order.index(job_state(each)))
        state, advice = job_state(record), "Wait for that job"
        if state == "failed":
            return _Cause(_Severity.WAITING, (job_id,), f"failed with {job_event(record).cause}", advice)
        if state != "pending":
            return _Cause(_Severity.WAITING, (job_id,), _PREDICATES[state], advice)
        wait, further = self._wait_of(record), self._worst_of(record, depth + 1)
        further = further and further._replace(chain=(job_id, *further.chain))
        if further and further.severity == _Severity.NEVER_MET:
            return further
        if wait.get("never_starts"):
            return _Cause(_Severity.NEVER_MET, (job_id,), "will never start", f"See why: jobtop why {job_id}")
        if wait.get("is_held"):
            release = f"Release {job_id}: scontrol release {job_id}"
            return _Cause(
                _Severity.NEEDS_ACTION,
                (job_id,),
                "is held",
                "Ask the site why" if record.reason == "JobHeldAdmin" else release,
            )
        return further or _Cause(_Severity.WAITING, (job_id,), "is pending", f"See why: jobtop why {job_id}")
