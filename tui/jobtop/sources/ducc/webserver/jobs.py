"""Turns the jobs that DUCC's web server lists into events."""

import re
from contextlib import suppress
from datetime import datetime, tzinfo
from typing import Any

from jobtop.errors import SourceError
from jobtop.protocol.events import Job, JobState
from jobtop.sources.ducc.field_parsers import local_time_to_epochs, none_if_undefined
from jobtop.sources.ducc.states import JOB_STATES
from jobtop.sources.ducc.webserver.html_cells import (
    cell_number,
    cell_seconds,
    cell_text,
    cell_user_text,
    check_has_data,
)

_JOB_CELLS = 22
_ID, _START, _DURATION, _USER, _CLASS, _STATE, _REASON = range(1, 8)
_TOTAL, _DONE, _ERROR, _DESCRIPTION = 15, 16, 17, 21
_FAILURE = re.compile(r"fail|error|exception|unavailable|premature|lost")


def job_events(rows: list[list[Any]], zone: tzinfo | None) -> list[Job]:
    """Return the jobs in the rows of `aaData-jobs`, or raise `SourceError` if they are not a list of jobs."""
    if any(len(row) < _JOB_CELLS for row in rows):
        raise SourceError(f"expected {_JOB_CELLS} cells for each job; this version of DUCC is not known")
    check_has_data(rows)
    return [_job_event(row, zone) for row in rows if cell_text(row[_ID])]


def _job_event(row: list[Any], zone: tzinfo | None) -> Job:
    word, reason = none_if_undefined(cell_text(row[_STATE])), none_if_undefined(cell_text(row[_REASON]))
    state: JobState | None = JOB_STATES.get((word or "").lower())
    accepted = ended = None
    with suppress(ValueError, OverflowError, OSError):
        accepted = local_time_to_epochs(datetime.strptime(cell_text(row[_START])[:19], "%Y.%m.%d %H:%M:%S"), zone)[0]
    if state == "completed":
        state = _end_state(reason or "")
        if accepted is not None and (duration_s := cell_seconds(row[_DURATION])) is not None:
            ended = accepted + duration_s
    description = cell_user_text(row[_DESCRIPTION])
    return Job(
        id=cell_text(row[_ID]),
        name=None if description == "none" else description,
        user=cell_user_text(row[_USER]),
        # A job with a debug port has a mark on a second line.
        queue=cell_text(str(row[_CLASS]).partition("<br")[0]) or None,
        state=state,
        detail=word,
        reason=reason,
        submitted=accepted,
        started=None if state == "pending" else accepted,
        ended=ended,
        work_total=cell_number(row[_TOTAL]),
        work_done=cell_number(row[_DONE]),
        work_error=cell_number(row[_ERROR]),
    )


def _end_state(reason: str) -> JobState:
    """Return how a job ended. DUCC calls every ending Completed, and only its reason differs."""
    if "cancel" in reason.lower():
        return "cancelled"
    return "failed" if _FAILURE.search(reason.lower()) else "completed"
