"""Combines what the scheduler and producers report of one job into a single record."""

from typing import NamedTuple

from jobtop.model.jobs.ordering import OUTCOME_FIELDS
from jobtop.model.records import known_fields, merge_upsert, with_progress
from jobtop.protocol.events import ABSENT, FINISHED_JOB_STATES, Job, replace
from jobtop.protocol.labels import merge_labels

_FIELDS_OF_THE_STATE = ("detail", "reason", "expected_start", "started", "seen_finished", *OUTCOME_FIELDS)
"""The fields that go with the source's state even where unknown: a job that it calls running has no exit code."""


class JobReports(NamedTuple):
    """One job as the source reported it, and as producers did. At least one is there for a known job."""

    own: Job | None = None
    """The source's own report."""
    pushed: Job | None = None
    """The producers' report, which comes through a relay."""

    @property
    def job(self) -> Job:
        """The combined record: the source's values, with the producers' in the gaps."""
        own, pushed = self
        if own is None or pushed is None:
            only = own or pushed
            assert only is not None
            return only
        outcome = {field: getattr(own, field) for field in _FIELDS_OF_THE_STATE if own.state is not None}
        if own.labels is not None:
            outcome["labels"] = merge_labels(own.labels, (pushed.labels or {}) | own.labels)
        return replace(pushed, **known_fields(own) | outcome)

    @property
    def has_own_fields(self) -> bool:
        """Whether the source has reported anything of the job beyond its id."""
        return self.own is not None and len(known_fields(self.own)) > 1


def merge_job(old: Job | None, event: Job, now: float) -> Job:
    """Return the report that results from applying an event, with the times at which changes were seen."""
    job = with_progress(old, merge_upsert(old, event), event, now)
    if job.state != (old and old.state) and event.seen_changed is ABSENT:
        job = replace(job, seen_changed=None if event.ts is None else min(event.ts, now))
    if job.state not in FINISHED_JOB_STATES:
        return job if job.seen_finished is None else replace(job, seen_finished=None)
    if job.seen_finished is None:
        return replace(job, seen_finished=now if event.ts is None else event.ts)
    return job
