"""What a Job, or any other owner of pods, says of itself as one of our jobs."""

from datetime import datetime

from msgspec import Struct, convert

from jobtop.protocol.events import JobState
from jobtop.sources.k8s.parsing.common import ApiStruct, Condition, Metadata, to_epoch_s
from jobtop.sources.k8s.parsing.pods import Owner


class _JobSpec(ApiStruct, frozen=True):
    completions: int | None = None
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
    uid: str
    owner: Owner
    """How its pods refer to it."""
    parent: str | None
    state: JobState | None
    """None while only its pods can tell pending from running."""
    reason: str | None
    has_ready_pods: bool
    created: float | None
    started: float | None
    ended: float | None
    time_limit_s: int | None
    completions: int | None
    succeeded: int
    failed: int


def parse_job(raw: object) -> JobRecord:
    job = convert(raw, _JobObject)
    metadata, spec, status = job.metadata, job.spec, job.status
    holds = {condition.type: condition for condition in status.conditions if condition.status == "True"}
    end = holds.get("Failed") or holds.get("Complete")
    failure = holds.get("Failed") or holds.get("FailureTarget")
    succeeded = status.succeeded + len(status.uncounted_terminated_pods.succeeded)
    failed = status.failed + len(status.uncounted_terminated_pods.failed)
    state: JobState | None = None
    if end is not None:
        state = "failed" if end.type == "Failed" else "completed"
    elif spec.suspend:
        # A queue such as Kueue holds a Job back by suspending it from the start.
        state = "paused" if status.start_time or status.ready or succeeded or failed else "pending"
    return JobRecord(
        metadata.uid,
        Owner(metadata.namespace, metadata.name, "Job", "batch"),
        metadata.controller.name if metadata.controller else None,
        state,
        failure.explanation if failure else "Suspended" if state in ("paused", "pending") else None,
        status.ready > 0,
        to_epoch_s(metadata.creation_timestamp),
        to_epoch_s(status.start_time),
        to_epoch_s(end.last_transition_time) if end else None,
        spec.active_deadline_seconds,
        spec.completions,
        succeeded,
        failed,
    )
