"""Turns the jobs and processes that DUCC's web server lists into events."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, tzinfo
from typing import Any

from jobtop.errors import SourceError
from jobtop.protocol.events import JobState
from jobtop.protocol.framing import RawEvent
from jobtop.sources.ducc.field_parsers import local_time_to_epochs, none_if_undefined
from jobtop.sources.ducc.states import ACTIVE_PROCESS_STATES, COMPLETE_PROCESS_STATES, ENDED_PROCESS_STATES, JOB_STATES
from jobtop.sources.ducc.webserver.html_cells import GIB, cell_number, cell_seconds, cell_text, cell_user_text

_JOB_CELLS = 22
_ID, _START, _DURATION, _USER, _CLASS, _STATE, _REASON = range(1, 8)
_TOTAL, _DONE, _ERROR, _DESCRIPTION = 15, 16, 17, 21
_FAILURE = re.compile(r"fail|error|exception|unavailable|premature|lost")
_STATES_BEFORE_RUNNING = ("", "starting", "started", "initializing", "rejected")
_DRIFT_S = 3
"""Durations come in whole seconds, so a time worked out from them wavers by about this much."""


def check_has_data(rows: list[list[Any]]) -> None:
    """Raise if a table is empty because the server knows nothing. Its one row then says so, in the first cell."""
    if rows and rows[0] and (notice := cell_text(rows[0][0])).lower().startswith("no data"):
        raise SourceError(f"the web server says {notice[:60]!r}; is DUCC up, and this its master head node?")


def job_events(rows: list[list[Any]], zone: tzinfo | None) -> list[RawEvent]:
    if any(len(row) < _JOB_CELLS for row in rows):
        raise SourceError(f"expected {_JOB_CELLS} cells for each job; this version of DUCC is not known")
    check_has_data(rows)
    return [_job_event(row, zone) for row in rows if cell_text(row[_ID])]


def _job_event(row: list[Any], zone: tzinfo | None) -> RawEvent:
    word, reason = none_if_undefined(cell_text(row[_STATE])), none_if_undefined(cell_text(row[_REASON]))
    state: JobState | None = JOB_STATES.get((word or "").lower())
    accepted = ended = None
    with suppress(ValueError, OverflowError, OSError):
        accepted = local_time_to_epochs(datetime.strptime(cell_text(row[_START])[:19], "%Y.%m.%d %H:%M:%S"), zone)[0]
    if state == "completed":
        outcome = (reason or "").lower()
        state = "cancelled" if "cancel" in outcome else "failed" if _FAILURE.search(outcome) else state
        if accepted is not None and (duration_s := cell_seconds(row[_DURATION])) is not None:
            ended = accepted + duration_s
    description = cell_user_text(row[_DESCRIPTION])
    return {
        "type": "job",
        "id": cell_text(row[_ID]),
        "name": None if description == "none" else description,
        "user": cell_user_text(row[_USER]),
        # A job with a debug port has a mark on a second line.
        "queue": cell_text(str(row[_CLASS]).partition("<br")[0]) or None,
        "state": state,
        "detail": word,
        "reason": reason,
        "submitted": accepted,
        "started": None if state == "pending" else accepted,
        "ended": ended,
        "work_total": cell_number(row[_TOTAL]),
        "work_done": cell_number(row[_DONE]),
        "work_error": cell_number(row[_ERROR]),
    }


def process_event(row: Mapping[str, Any], job: str, log_dir: str | None, until: float, before: RawEvent) -> RawEvent:
    """`until` is when the job ended, or now. `before` is what the last poll made of this process, if anything."""
    text = {key: cell_text(value) for key, value in row.items()}
    state = none_if_undefined(text.get("agent_state"))
    word = (state or "").lower().partition(":")[0]
    is_active, is_complete = word in ACTIVE_PROCESS_STATES, word in COMPLETE_PROCESS_STATES
    rss, swap = cell_number(row.get("rss"), GIB), cell_number(row.get("swap"), GIB)
    return {
        "type": "process",
        "job": job,
        "id": text.get("process_number"),
        "role": "driver" if "-JD-" in text.get("log_file", "") else "worker",
        "node": text.get("host_name") or None,
        "pid": cell_number(row.get("pid")) or None,
        "state": state,
        "reason": none_if_undefined(text.get("agent_state_reason")),
        "exit": text.get("exit") or None,
        "scheduler_state": none_if_undefined(text.get("scheduler_state")),
        "scheduler_reason": none_if_undefined(text.get("scheduler_state_reason")),
        **_stage_times(row, word, until, before),
        "gc_s": cell_seconds(row.get("time_gc")),
        "cpu_percent": cell_number(row.get("pct_cpu_overall" if is_complete else "pct_cpu_current")),
        # Once a process is over, the page puts its peak where the current figure was.
        "rss_bytes": None if is_complete else rss,
        "rss_max_bytes": rss if is_complete else cell_number(row.get("rss_max"), GIB),
        "swap_bytes": swap if is_active else None,
        "swap_max_bytes": cell_number(row.get("swap_max"), GIB) if is_active else swap,
        **{f"work_{kind}": cell_number(row.get(f"wi_{kind}")) for kind in ("done", "error", "retry", "preempt")},
        **{f"work_{kind}_s": cell_number(row.get(f"wi_time_{kind}")) for kind in ("avg", "min", "max")},
        "log_dir": log_dir,
        # A process that has not started has "null" for the pid in its log's name.
        "log_files": [text["log_file"]] if text.get("log_file") and text.get("pid") else None,
        "debug_url": text.get("jconsole_url") or None,
    }


def _stage_times(row: Mapping[str, Any], state: str, until: float, before: RawEvent) -> RawEvent:
    """The page gives only how long each stage took, so the stages are laid back from `until`."""
    has_ended = state in ENDED_PROCESS_STATES
    init_s, run_s = cell_seconds(row.get("time_init")), cell_seconds(row.get("time_run"))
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
