"""Turns the processes that DUCC's web server lists into events."""

from collections.abc import Mapping
from typing import Any, NamedTuple, cast

from jobtop.protocol.events import Process
from jobtop.sources.ducc.failures import with_outcome
from jobtop.sources.ducc.field_parsers import none_if_undefined
from jobtop.sources.ducc.states import ACTIVE_PROCESS_STATES, COMPLETE_PROCESS_STATES, ENDED_PROCESS_STATES
from jobtop.sources.ducc.webserver.html_cells import GIB, cell_number, cell_seconds, cell_text

_STATES_BEFORE_RUNNING = ("", "starting", "started", "initializing", "rejected")
_DRIFT_S = 3
"""Durations come in whole seconds, so a time worked out from them wavers by about this much."""


class _StageTimes(NamedTuple):
    init_started: float | None
    init_ended: float | None
    run_started: float | None
    run_ended: float | None


def process_event(
    row: Mapping[str, Any], job: str, log_dir: str | None, until: float, before: Process | None
) -> Process:
    """Return the process in one row of `job-processes`.

    `until` is when the job ended, or now. `before` is what the last poll made of this process, if anything.
    """
    text = {key: cell_text(value) for key, value in row.items()}
    state = none_if_undefined(text.get("agent_state"))
    word = (state or "").lower().partition(":")[0]
    is_active, is_complete = word in ACTIVE_PROCESS_STATES, word in COMPLETE_PROCESS_STATES
    rss, swap = cell_number(row.get("rss"), GIB), cell_number(row.get("swap"), GIB)
    times = _stage_times(row, word, until, before)
    process = Process(
        job=job,
        id=text.get("process_number", ""),
        role="driver" if "-JD-" in text.get("log_file", "") else "worker",
        node=text.get("host_name") or None,
        # Validation rejects a fraction.
        pid=cast(int | None, cell_number(row.get("pid")) or None),
        state=state,
        reason=none_if_undefined(text.get("agent_state_reason")),
        exit=text.get("exit") or None,
        scheduler_state=none_if_undefined(text.get("scheduler_state")),
        scheduler_reason=none_if_undefined(text.get("scheduler_state_reason")),
        init_started=times.init_started,
        init_ended=times.init_ended,
        run_started=times.run_started,
        run_ended=times.run_ended,
        gc_s=cell_seconds(row.get("time_gc")),
        cpu_percent=cell_number(row.get("pct_cpu_overall" if is_complete else "pct_cpu_current")),
        # Once a process is over, the page puts its peak where the current figure was.
        rss_bytes=None if is_complete else rss,
        rss_max_bytes=rss if is_complete else cell_number(row.get("rss_max"), GIB),
        swap_bytes=swap if is_active else None,
        swap_max_bytes=cell_number(row.get("swap_max"), GIB) if is_active else swap,
        work_done=cell_number(row.get("wi_done")),
        work_error=cell_number(row.get("wi_error")),
        work_retry=cell_number(row.get("wi_retry")),
        work_preempt=cell_number(row.get("wi_preempt")),
        work_avg_s=cell_number(row.get("wi_time_avg")),
        work_min_s=cell_number(row.get("wi_time_min")),
        work_max_s=cell_number(row.get("wi_time_max")),
        log_dir=log_dir,
        # A process that has not started has "null" for the pid in its log's name.
        log_files=(text["log_file"],) if text.get("log_file") and text.get("pid") else None,
        debug_url=text.get("jconsole_url") or None,
    )
    return with_outcome(process)


def _stage_times(row: Mapping[str, Any], state: str, until: float, before: Process | None) -> _StageTimes:
    """Return when each stage began and ended. The page gives only durations, so they are counted back from `until`."""
    has_ended = state in ENDED_PROCESS_STATES
    init_s, run_s = cell_seconds(row.get("time_init")), cell_seconds(row.get("time_run"))
    if state in _STATES_BEFORE_RUNNING or "initialization" in state:
        run_s = run_s or None
    former_start = (before.init_started or before.run_started) if before else None
    former_end = before.run_ended if before else None
    end = former_end if has_ended and former_end else until
    start = end - (init_s or 0) - (run_s or 0)
    if former_start and (has_ended or abs(start - former_start) <= _DRIFT_S):
        start = former_start
    between = start + (init_s or 0)
    return _StageTimes(
        init_started=None if init_s is None else start,
        init_ended=between if init_s is not None and (has_ended or run_s is not None) else None,
        run_started=None if run_s is None else between,
        run_ended=between + (run_s or 0) if has_ended else None,
    )
