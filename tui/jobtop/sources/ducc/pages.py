"""Turns the jobs and processes that DUCC's web server lists into events."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, tzinfo
from typing import Any

from jobtop.model.events import JobState
from jobtop.model.framing import RawEvent
from jobtop.sources.base import SourceError
from jobtop.sources.ducc.cells import GIB, number_of, seconds_of, text_of, user_text_of
from jobtop.sources.ducc.states import (
    ACTIVE_PROCESS_STATES,
    COMPLETE_PROCESS_STATES,
    ENDED_PROCESS_STATES,
    JOB_STATES,
    defined,
    readings,
)

_JOB_CELLS = 22
_ID, _START, _DURATION, _USER, _CLASS, _STATE, _REASON = range(1, 8)
_TOTAL, _DONE, _ERROR, _DESCRIPTION = 15, 16, 17, 21
_FAILURE = re.compile(r"fail|error|exception|unavailable|premature|lost")
_STATES_BEFORE_RUNNING = ("", "starting", "started", "initializing", "rejected")
_DRIFT_S = 3
"""Durations come in whole seconds, so a time worked out from them wavers by about this much."""


def check_has_data(rows: list[list[Any]]) -> None:
    """Raise if a table is empty because the server knows nothing. Its one row then says so, in the first cell."""
    if rows and rows[0] and (notice := text_of(rows[0][0])).lower().startswith("no data"):
        raise SourceError(f"the web server says {notice[:60]!r}; is DUCC up, and this its master head node?")


def jobs_of(rows: list[list[Any]], zone: tzinfo | None) -> list[RawEvent]:
    if any(len(row) < _JOB_CELLS for row in rows):
        raise SourceError(f"expected {_JOB_CELLS} cells for each job; this version of DUCC is not known")
    check_has_data(rows)
    return [_job(row, zone) for row in rows if text_of(row[_ID])]


def _job(row: list[Any], zone: tzinfo | None) -> RawEvent:
    word, reason = defined(text_of(row[_STATE])), defined(text_of(row[_REASON]))
    state: JobState | None = JOB_STATES.get((word or "").lower())
    accepted = ended = None
    with suppress(ValueError, OverflowError, OSError):
        accepted = readings(datetime.strptime(text_of(row[_START])[:19], "%Y.%m.%d %H:%M:%S"), zone)[0]
    if state == "completed":
        outcome = (reason or "").lower()
        state = "cancelled" if "cancel" in outcome else "failed" if _FAILURE.search(outcome) else state
        if accepted is not None and (duration_s := seconds_of(row[_DURATION])) is not None:
            ended = accepted + duration_s
    description = user_text_of(row[_DESCRIPTION])
    return {
        "type": "job",
        "id": text_of(row[_ID]),
        "name": None if description == "none" else description,
        "user": user_text_of(row[_USER]),
        # A job with a debug port has a mark on a second line.
        "queue": text_of(str(row[_CLASS]).partition("<br")[0]) or None,
        "state": state,
        "detail": word,
        "reason": reason,
        "submitted": accepted,
        "started": None if state == "pending" else accepted,
        "ended": ended,
        "work_total": number_of(row[_TOTAL]),
        "work_done": number_of(row[_DONE]),
        "work_error": number_of(row[_ERROR]),
    }


def process_of(row: Mapping[str, Any], job: str, log_dir: str | None, until: float, before: RawEvent) -> RawEvent:
    """`until` is when the job ended, or now. `before` is what the last poll made of this process, if anything."""
    text = {key: text_of(value) for key, value in row.items()}
    state = defined(text.get("agent_state"))
    word = (state or "").lower().partition(":")[0]
    is_active, is_complete = word in ACTIVE_PROCESS_STATES, word in COMPLETE_PROCESS_STATES
    rss, swap = number_of(row.get("rss"), GIB), number_of(row.get("swap"), GIB)
    return {
        "type": "process",
        "job": job,
        "id": text.get("process_number"),
        "role": "driver" if "-JD-" in text.get("log_file", "") else "worker",
        "node": text.get("host_name") or None,
        "pid": number_of(row.get("pid")) or None,
        "state": state,
        "reason": defined(text.get("agent_state_reason")),
        "exit": text.get("exit") or None,
        "scheduler_state": defined(text.get("scheduler_state")),
        "scheduler_reason": defined(text.get("scheduler_state_reason")),
        **_times(row, word, until, before),
        "gc_s": seconds_of(row.get("time_gc")),
        "cpu_percent": number_of(row.get("pct_cpu_overall" if is_complete else "pct_cpu_current")),
        # Once a process is over, the page puts its peak where the current figure was.
        "rss_bytes": None if is_complete else rss,
        "rss_max_bytes": rss if is_complete else number_of(row.get("rss_max"), GIB),
        "swap_bytes": swap if is_active else None,
        "swap_max_bytes": number_of(row.get("swap_max"), GIB) if is_active else swap,
        **{f"work_{kind}": number_of(row.get(f"wi_{kind}")) for kind in ("done", "error", "retry", "preempt")},
        **{f"work_{kind}_s": number_of(row.get(f"wi_time_{kind}")) for kind in ("avg", "min", "max")},
        "log_dir": log_dir,
        # A process that has not started has "null" for the pid in its log's name.
        "log_files": [text["log_file"]] if text.get("log_file") and text.get("pid") else None,
        "debug_url": text.get("jconsole_url") or None,
    }


def _times(row: Mapping[str, Any], state: str, until: float, before: RawEvent) -> RawEvent:
    """The page gives only how long each stage took, so the stages are laid back from `until`."""
    has_ended = state in ENDED_PROCESS_STATES
    init_s, run_s = seconds_of(row.get("time_init")), seconds_of(row.get("time_run"))
    if state in _STATES_BEFORE_RUNNING or "initialization" in state:
        run_s = run_s or None
    end = (before.get("run_ended") or until) if has_ended else until
    start = end - (init_s or 0) - (run_s or 0)
    former_start = before.get("init_started") or before.get("run_started")
    if former_start and (has_ended or abs(start - former_start) <= _DRIFT_S):
        start = former_start
    between = start + (init_s or 0)
    return {
        "init_started": None if init_s is None else start,
        "init_ended": between if init_s is not None and (has_ended or run_s is not None) else None,
        "run_started": None if run_s is None else between,
        "run_ended": between + (run_s or 0) if has_ended else None,
    }
