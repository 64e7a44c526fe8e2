"""Rules for a job's or process's events that must not simply replace what is known.

Events arrive out of order, and the ranks of one job each report a state for all of it.
"""

from collections.abc import Iterable
from typing import TypeVar

from msgspec.structs import replace

from jobtop.model.events import ABSENT, FINISHED_JOB_STATES, Job, Process

_STATE_FIELDS = ("state", "detail", "reason", "expected_start", "ended", "exit", "completing_since", "reporter")
"""The fields of a job that describe its present state, and so are set or left alone together."""
_STAGES = {"pending": 0, "running": 1, "paused": 1, "completed": 2, "failed": 2, "cancelled": 2}

R = TypeVar("R", Job, Process)


def reconcile_job(old: Job, event: Job, processes: Iterable[Process]) -> Job:
    """Return the part of an event that should apply to a known job."""
    # Only a relay sends `seen_changed`, and it has applied these rules already.
    if not event.state or event.state == old.state == "running" or event.seen_changed is not ABSENT:
        return event
    if _is_late(old, event):
        return _only_unknown_fields(old, _without_state(event))
    if event.reporter and _is_outranked(old, event, processes):
        ended = event.ended if old.ended and (event.ended or 0) > old.ended else ABSENT
        return replace(_without_state(event), ended=ended, origin=old.origin)
    return event


def reconcile_process(old: Process, event: Process) -> Process:
    """Return the part of an event that should apply to a known process: an earlier state does not undo its end."""
    if old.run_ended and event.state and not event.run_ended and event.ts is not None and event.ts < old.run_ended:
        return _only_unknown_fields(old, replace(event, reason=ABSENT))
    return event


def _is_late(old: Job, event: Job) -> bool:
    """Whether the event is from before the job's state, and would take the job back to an earlier stage.

    A step forward always applies, so that one wrong `ts` cannot keep a job from finishing.
    """
    if event.ts is None or old.seen_changed is None or event.ts >= old.seen_changed:
        return False
    return _STAGES.get(event.state or "", 2) < _STAGES.get(old.state or "", 0)


def _is_outranked(old: Job, event: Job, processes: Iterable[Process]) -> bool:
    """Whether another rank decides the job's state: one that has failed, or that is still running."""
    if old.state in ("failed", "cancelled") and old.reporter not in (None, event.reporter):
        return old.state == "failed" or event.state != "failed"
    if event.state not in FINISHED_JOB_STATES or event.state in ("failed", "cancelled"):
        return False
    ranked = [process for process in processes if process.rank is not None]
    own_ranks = {process.rank for process in ranked if process.id == event.reporter}
    return any(process.rank not in own_ranks and not (process.run_ended or process.stale) for process in ranked)


def _without_state(event: Job) -> Job:
    return replace(event, **dict.fromkeys(_STATE_FIELDS, ABSENT))


def _only_unknown_fields(old: R, event: R) -> R:
    known = [field for field in event.__struct_fields__ if getattr(old, field) is not None]
    return replace(event, **{field: ABSENT for field in known if field not in ("id", "job", "origin")})
