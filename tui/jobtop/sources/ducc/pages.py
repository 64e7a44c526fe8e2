"""Turns the answers of DUCC's web server into events. Their values are made for display: text, and bits of HTML."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, tzinfo
from typing import Any

from jobtop.model.events import JobState
from jobtop.model.framing import RawEvent
from jobtop.sources.base import SourceError
from jobtop.sources.ducc.states import ACTIVE_PROCESS_STATES, COMPLETE_PROCESS_STATES, JOB_STATES, defined, readings

GIB = 2**30
_JOB_CELLS = 22
_ID, _START, _DURATION, _USER, _CLASS, _STATE, _REASON = range(1, 8)
_TOTAL, _DONE, _ERROR, _DESCRIPTION = 15, 16, 17, 21
_MAX_CELL_CHARS = 8192
_ATTRIBUTES = r"""(?:"[^"]*+"|'[^']*+'|[^<>"'])*+"""
_TAG = re.compile(rf"</?[a-zA-Z]{_ATTRIBUTES}>")
_WRAPPED = re.compile(rf"<(span|a|div)\b{_ATTRIBUTES}>(.*)</\1>", re.DOTALL)
_NUMBER = re.compile(r"[0-9]{1,18}(?:[.,][0-9]{1,18})?")
_CLOCK = re.compile(r"[0-9]{1,9}(?::[0-9]{2}){0,3}")
_FAILURE = re.compile(r"fail|error|exception|unavailable|premature")
_DRIFT_S = 3
"""Durations come in whole seconds, so a time worked out from them wavers by about this much."""


def _text(cell: object) -> str:
    return " ".join(_TAG.sub("", str("" if cell is None else cell)[:_MAX_CELL_CHARS]).replace("&nbsp;", " ").split())


def _user_text(cell: object) -> str | None:
    """Take off only the server's own wrapping. It does not escape what users typed, so the rest is theirs."""
    text = str("" if cell is None else cell).strip()
    for _ in range(4):
        if wrapped := _WRAPPED.fullmatch(text):
            text = wrapped[2].strip()
    return text or None


def _number(cell: object, scale: int = 1) -> float | None:
    """Words, N/A and negative numbers are all unknown. The decimal mark is that of the server's locale."""
    if not _NUMBER.fullmatch(text := _text(cell)):
        return None
    number = int(text) if text.isdigit() else float(text.replace(",", "."))
    return number if scale == 1 else round(number * scale)


def _seconds(cell: object) -> int | None:
    # A live job's duration has a projection after it, in an element of its own.
    words = _TAG.sub(" ", str(cell)[:_MAX_CELL_CHARS]).split()
    if not words or not (found := _CLOCK.match(words[0])):
        return None
    return sum(int(n) * unit for n, unit in zip(reversed(found[0].split(":")), (1, 60, 3600, 86400), strict=False))


def node_of(machine: Mapping[str, Any]) -> RawEvent:
    status = _text(machine.get("status"))
    reserve, free = _number(machine.get("memReserve"), GIB), _number(machine.get("memFree"), GIB)
    allocated = None if reserve is None or free is None else max(0, reserve - free)
    in_use = _number(machine.get("sharesInuse")) if allocated is None else allocated
    notes = [_text(machine.get("statusReason"))]
    if status.lower() == "up":
        state = "configuring" if in_use is None else "busy" if in_use else "free"
    else:
        state = "down"
        notes.append("configured, but not reporting" if status.lower() == "defined" else "")
    if isinstance(aliens := machine.get("aliens"), list) and aliens:
        notes.append(f"stray processes: {len(aliens)}")
    if swap := _number(machine.get("swapInuse", machine.get("swap"))):
        notes.append(f"{swap}G of swap in use")
    total = next((machine[key] for key in ("memTotal", "memoryTotal", "memory") if key in machine), None)
    return {
        "type": "node",
        "id": _text(machine.get("name")) or _text(machine.get("ip")),
        "state": state,
        "detail": status or None,
        "reason": "; ".join(filter(None, notes)) or None,
        "memory_bytes": _number(total, GIB) or None,
        "memory_used_bytes": allocated,
    }


def jobs_of(rows: list[list[Any]], zone: tzinfo | None) -> list[RawEvent]:
    if any(len(row) < _JOB_CELLS for row in rows):
        raise SourceError(f"expected {_JOB_CELLS} cells for each job; this version of DUCC is not known")
    # With nothing to list there is one row, whose first cell says why.
    notices = [_text(row[0]) for row in rows if not _text(row[_ID])]
    if notice := next((each for each in notices if each.lower().startswith("no data")), None):
        raise SourceError(f"the web server says {notice[:60]!r}; is DUCC up, and this its master head node?")
    return [_job(row, zone) for row in rows if _text(row[_ID])]


def _job(row: list[Any], zone: tzinfo | None) -> RawEvent:
    word, reason = defined(_text(row[_STATE])), defined(_text(row[_REASON]))
    state: JobState | None = JOB_STATES.get((word or "").lower())
    accepted = ended = None
    with suppress(ValueError, OverflowError, OSError):
        accepted = readings(datetime.strptime(_text(row[_START])[:19], "%Y.%m.%d %H:%M:%S"), zone)[0]
    if state == "completed":
        outcome = (reason or "").lower()
        state = "cancelled" if "cancel" in outcome else "failed" if _FAILURE.search(outcome) else state
        if accepted is not None and (duration_s := _seconds(row[_DURATION])) is not None:
            ended = accepted + duration_s
    return {
        "type": "job",
        "id": _text(row[_ID]),
        "name": _user_text(row[_DESCRIPTION]),
        "user": _user_text(row[_USER]),
        "queue": _user_text(row[_CLASS]),
        "state": state,
        "detail": word,
        "reason": reason,
        "submitted": accepted,
        "started": None if state == "pending" else accepted,
        "ended": ended,
        "work_total": _number(row[_TOTAL]),
        "work_done": _number(row[_DONE]),
        "work_error": _number(row[_ERROR]),
    }


def process_of(row: Mapping[str, Any], job: str, log_dir: str | None, until: float, before: RawEvent) -> RawEvent:
    """`until` is when the job ended, or now. `before` is what the last poll made of this process, if anything."""
    text = {key: _text(value) for key, value in row.items()}
    state = defined(text.get("agent_state"))
    word = (state or "").lower().partition(":")[0]
    is_active, is_complete = word in ACTIVE_PROCESS_STATES, word in COMPLETE_PROCESS_STATES
    rss, swap = _number(row.get("rss"), GIB), _number(row.get("swap"), GIB)
    return {
        "type": "process",
        "job": job,
        "id": text.get("process_number"),
        "role": "driver" if "-JD-" in text.get("log_file", "") else "worker",
        "node": text.get("host_name") or None,
        "pid": _number(row.get("pid")) or None,
        "state": state,
        "reason": defined(text.get("agent_state_reason")),
        "exit": text.get("exit") or None,
        "scheduler_state": defined(text.get("scheduler_state")),
        "scheduler_reason": defined(text.get("scheduler_state_reason")),
        **_times(row, word, until, before),
        "gc_s": _seconds(row.get("time_gc")),
        "cpu_percent": _number(row.get("pct_cpu_overall" if is_complete else "pct_cpu_current")),
        # Once a process is over, the page puts its peak where the current figure was.
        "rss_bytes": None if is_complete else rss,
        "rss_max_bytes": rss if is_complete else _number(row.get("rss_max"), GIB),
        "swap_bytes": swap if is_active else None,
        "swap_max_bytes": _number(row.get("swap_max"), GIB) if is_active else swap,
        **{f"work_{kind}": _number(row.get(f"wi_{kind}")) for kind in ("done", "error", "retry", "preempt")},
        **{f"work_{kind}_s": _number(row.get(f"wi_time_{kind}")) for kind in ("avg", "min", "max")},
        "log_dir": log_dir,
        "log_files": [text["log_file"]] if text.get("log_file") else None,
        "debug_url": text.get("jconsole_url") or None,
    }


def _times(row: Mapping[str, Any], state: str, until: float, before: RawEvent) -> RawEvent:
    """The page gives only how long each stage took, so the stages are laid back from `until`."""
    is_complete = state in COMPLETE_PROCESS_STATES
    init_s, run_s = _seconds(row.get("time_init")), _seconds(row.get("time_run"))
    if state in ("starting", "started", "initializing") or "initialization" in state:
        run_s = run_s or None
    end = (before.get("run_ended") or until) if is_complete else until
    start = end - (init_s or 0) - (run_s or 0)
    former_start = before.get("init_started") or before.get("run_started")
    if former_start and (is_complete or abs(start - former_start) <= _DRIFT_S):
        start = former_start
    between = start + (init_s or 0)
    return {
        "init_started": None if init_s is None else start,
        "init_ended": between if init_s is not None and (is_complete or run_s is not None) else None,
        "run_started": None if run_s is None else between,
        "run_ended": between + (run_s or 0) if is_complete else None,
    }
