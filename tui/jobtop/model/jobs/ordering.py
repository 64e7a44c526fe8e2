"""Rules for a job's or process's events that must not simply replace what is known.

Events arrive out of order, and the ranks of one job each report a state for all of it.
"""

from collections.abc import Iterable
from typing import TypeVar

from jobtop.protocol.events import ABSENT, FINISHED_JOB_STATES, Job, Process, replace
from jobtop.protocol.labels import only_new_labels

OUTCOME_FIELDS = ("ended", "exit", "cause", "node_failed", "completing_since")
_STATE_FIELDS = ("state", "detail", "reason", "expected_start", "reporter", *OUTCOME_FIELDS)
"""The fields of a job that describe its present state, and so are set or left alone together."""
_STAGES = {"pending": 0, "running": 1, "paused": 1, "completed": 2, "failed": 2, "cancelled": 2}

R = TypeVar("R", Job, Process)


def reconcile_job(old: Job, event: Job, processes: Iterable[Process]) -> Job:
    """Return an event without the fields that should not apply to a known job."""
    # Only a relay sends `seen_changed`, and it has applied these rules already.
    if not event.state or event.state == old.state == "running" or event.seen_changed is not ABSENT:
        return event
    if _is_late(old, event):
        return _only_unknown_fields(old, _without_state(event))
    return _reconcile_ranks(old, event, processes) if event.reporter else event


def reconcile_process(old: Process, event: Process) -> Process:
    """Return an event without the fields that should not apply: an earlier state does not undo a process's end."""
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


def _reconcile_ranks(old: Job, event: Job, processes: Iterable[Process]) -> Job:
    """Adjust one rank's report of the job's state for the others that have failed, are running, or were lost."""
    others = _other_ranks(event, processes) if event.state in FINISHED_JOB_STATES else []
    has_other_failed = old.state in ("failed", "cancelled") and old.reporter not in (None, event.reporter)
    if event.state == "failed":
        is_overruled = has_other_failed and old.state == "failed"
    else:
        is_running = any(not (process.run_ended or process.stale) for rank in others for process in rank)
        is_overruled = has_other_failed or (is_running and event.state != "cancelled")
    if is_overruled:
        ended = event.ended if old.ended and (event.ended or 0) > old.ended else ABSENT
        return replace(_without_state(event), ended=ended, origin=old.origin)
    if event.state == "completed":
        if failed := next((each for rank in others for each in rank if each.exit not in (None, "0")), None):
            return replace(event, state="failed", exit=failed.exit, reporter=failed.id)
        if any(all(process.exit is None for process in rank) and any(each.stale for each in rank) for rank in others):
            return replace(event, state="unknown", exit=None)
    return event


def _other_ranks(event: Job, processes: Iterable[Process]) -> list[list[Process]]:
    """Return the processes of each rank but the one that sent the event."""
    by_rank: dict[int, list[Process]] = {}
    for process in processes:
        if process.rank is not None:
            by_rank.setdefault(process.rank, []).append(process)
    return [rank for rank in by_rank.values() if all(process.id != event.reporter for process in rank)]


def _without_state(event: Job) -> Job:
    return replace(event, **dict.fromkeys(_STATE_FIELDS, ABSENT))


def _only_unknown_fields(old: R, event: R) -> R:
    known = [field for field in event.__struct_fields__ if getattr(old, field) is not None]
    unknown = replace(event, **{field: ABSENT for field in known if field not in ("id", "job", "origin")})
    return unknown if old.labels is None else replace(unknown, labels=only_new_labels(old.labels, event.labels))
