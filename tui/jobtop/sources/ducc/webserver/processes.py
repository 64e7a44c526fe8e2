"""Turns the processes that DUCC's web server lists into events."""

from collections.abc import Mapping
from typing import Any

from jobtop.protocol.framing import RawEvent
from jobtop.sources.ducc.field_parsers import none_if_undefined
from jobtop.sources.ducc.states import ACTIVE_PROCESS_STATES, COMPLETE_PROCESS_STATES, ENDED_PROCESS_STATES
from jobtop.sources.ducc.webserver.html_cells import GIB, cell_number, cell_seconds, cell_text

_STATES_BEFORE_RUNNING = ("", "starting", "started", "initializing", "rejected")
_DRIFT_S = 3
"""Durations come in whole seconds, so a time worked out from them wavers by about this much."""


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
