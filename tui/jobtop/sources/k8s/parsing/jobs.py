"""Parses a Job of the `batch` API."""

from datetime import datetime

from msgspec import Struct

from jobtop.protocol.events import JobState
from jobtop.sources.k8s.parsing.common import ApiStruct, Condition, LabelPairs, Metadata, read_struct, to_epoch_s
from jobtop.sources.k8s.parsing.pods import Owner


class _JobSpec(ApiStruct, frozen=True):
    completions: int | None = None
    parallelism: int = 1
    suspend: bool = False
    active_deadline_seconds: int | None = None


class _UncountedPods(ApiStruct, frozen=True):
    succeeded: tuple[str, ...] = ()
    failed: tuple[str, ...] = ()


class _JobStatus(ApiStruct, frozen=True):
    conditions: tuple[Condition, ...] = ()
    start_time: datetime | None = None
    ready: int = 0
    succeeded: int = 0
    failed: int = 0
    uncounted_terminated_pods: _UncountedPods = _UncountedPods()


class _JobObject(ApiStruct, frozen=True):
    metadata: Metadata
    spec: _JobSpec = _JobSpec()
    status: _JobStatus = _JobStatus()


class JobRecord(Struct, frozen=True, gc=False):
    """What the mirror keeps of a Job. Times are in epoch seconds."""

    uid: str
    labels: LabelPairs
    owner: Owner
    """How its pods refer to it."""
    parent: str | None
    state: JobState | None
    """None while only its pods show whether it is pending or running."""
    reason: str | None
    failure: str | None
    """Why it has failed or is about to, in one word."""
    has_ready_pods: bool
    wanted_pods: int
    """How many unfinished pods it should have now."""
    created: float | None
    started: float | None
    ended: float | None
    time_limit_s: int | None
    completions: int | None
    succeeded: int
    failed: int


def parse_job(raw: object) -> JobRecord:
    """Return the record of a Job object, or raise `ValueError`."""
    job = read_struct(raw, _JobObject)
    metadata, spec, status = job.metadata, job.spec, job.status
    true_conditions = {condition.type: condition for condition in status.conditions if condition.status == "True"}
    end = true_conditions.get("Failed") or true_conditions.get("Complete")
    failure = true_conditions.get("Failed") or true_conditions.get("FailureTarget")
    succeeded = status.succeeded + len(status.uncounted_terminated_pods.succeeded)
    failed = status.failed + len(status.uncounted_terminated_pods.failed)
    state: JobState | None = None
    if end is not None:
        state = "failed" if end.type == "Failed" else "completed"
    elif spec.suspend:
        # A queue such as Kueue holds a Job back by suspending it from the start.
        state = "paused" if status.start_time or status.ready or succeeded or failed else "pending"
    if state or failure or metadata.deletion_timestamp:
        wanted_pods = 0
    elif spec.completions is None:
        wanted_pods = 0 if succeeded else spec.parallelism
    else:
        wanted_pods = min(spec.parallelism, spec.completions - succeeded)
    reason = None
    if failure is not None:
        reason = failure.explanation
    elif state in ("paused", "pending"):
        reason = "Suspended"
    return JobRecord(
        uid=metadata.uid,
        labels=metadata.label_pairs,
        owner=Owner(metadata.namespace, metadata.name, "Job", "batch"),
        parent=metadata.controller.name if metadata.controller else None,
        state=state,
        reason=reason,
        failure=failure.reason if failure else None,
        has_ready_pods=status.ready > 0,
        wanted_pods=wanted_pods,
        created=to_epoch_s(metadata.creation_timestamp),
        started=to_epoch_s(status.start_time),
        ended=to_epoch_s(end.last_transition_time) if end else None,
        time_limit_s=spec.active_deadline_seconds,
        completions=spec.completions,
        succeeded=succeeded,
        failed=failed,
    )
