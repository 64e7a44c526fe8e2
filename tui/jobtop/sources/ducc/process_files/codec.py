"""Reads and writes the content of `job-processes-data.json.gz`."""

import gzip
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from pathlib import PurePosixPath
from typing import Any

import orjson

from jobtop.protocol.events import ABSENT, Process, replace
from jobtop.protocol.framing import Unreadable
from jobtop.sources.ducc.failures import with_outcome
from jobtop.sources.ducc.field_parsers import is_ducc_id, none_if_undefined
from jobtop.sources.ducc.states import ENDED_PROCESS_STATES

_EXTRA = "jobtop"
"""The key that holds what DUCC's fields cannot, in the files that we write."""
_FIELDS = [
    field
    for field in Process.__struct_fields__
    if field not in ("ts", "at", "source", "removed", "job") and not field.startswith("seen_")
]
_MS_PER_S = 1000
_UNSET = -1
_MAX_LONG = 2**63 - 1


def job_id_of(document: Mapping[str, Any], folder: str | None) -> str:
    """Return the job's id: the folder's name; or for a file that was moved out of its folder, what it says itself."""
    if folder and is_ducc_id(folder):
        return folder
    for record in (_lowercase_keys(record) for record in document.values() if isinstance(record, dict)):
        if isinstance(extra := record.get(_EXTRA), dict) and isinstance(job := extra.get("job"), str) and job:
            return job
        if is_ducc_id(name := PurePosixPath(str(record.get("logdirectory"))).name):
            return name
    return folder or "unknown"


def read_processes(document: Mapping[str, Any], job: str) -> Iterator[Process | Unreadable]:
    """Yield the processes in a file's parsed content, each with every field set or cleared."""
    for key, record in document.items():
        if isinstance(record, dict):
            yield _from_record(job, key, _lowercase_keys(record))
        else:
            yield Unreadable("expected an object for each process")


def _lowercase_keys(record: Mapping[str, Any]) -> dict[str, Any]:
    return {key.lower(): value for key, value in record.items()}


def _from_record(job: str, key: str, record: Mapping[str, Any]) -> Process:
    """Translate a record whose keys are in lower case. A value of the wrong type is left for validation to reject."""

    def number(name: str, scale: int = 1) -> Any:
        return _from_ducc_units(record.get(name.lower()), scale)

    def text(name: str) -> Any:
        return record.get(name.lower()) or None

    def state_word(name: str) -> Any:
        word = record.get(name.lower())
        return none_if_undefined(word) if isinstance(word, str) else word

    def time(name: str) -> Any:
        return number(name, _MS_PER_S) or None

    run_ended = time("timeRunEnd")
    if str(state_word("agentState")).lower() in ENDED_PROCESS_STATES and time("timeRunStart") is None:
        # It died before it ran. Without an end it would count as alive.
        run_ended = run_ended or time("timeInitEnd")
    process = Process(
        job=job,
        id=key,
        role="driver" if key == "0" else "worker",
        pid=number("hostPid") or None,
        log_files=_log_file_names(record.get("logfilelist")),
        log_dir=text("logDirectory"),
        node=text("hostName"),
        reason=text("agentReason"),
        debug_url=text("jConsole"),
        scheduler_state=state_word("schedulerState"),
        scheduler_reason=state_word("schedulerReason"),
        state=state_word("agentState"),
        init_started=time("timeInitStart"),
        init_ended=time("timeInitEnd"),
        run_started=time("timeRunStart"),
        run_ended=run_ended,
        gc_s=number("timeGC", _MS_PER_S),
        page_ins=number("pageIn"),
        swap_bytes=number("swap"),
        swap_max_bytes=number("swapMax"),
        rss_bytes=number("rss"),
        rss_max_bytes=number("rssMax"),
        work_avg_s=number("wiTimeAvg"),
        work_max_s=number("wiTimeMax"),
        work_min_s=number("wiTimeMin"),
        work_done=number("wiDone"),
        work_error=number("wiError"),
        work_retry=number("wiRetry"),
        work_preempt=number("wiPreempt"),
    )
    # Every other field is cleared, so that one which has gone from the file does not keep its old value.
    cleared: dict[str, Any] = {field: None for field in _FIELDS if getattr(process, field) is ABSENT}
    process = with_outcome(replace(process, **cleared))
    if isinstance(extra := record.get(_EXTRA), dict):
        return replace(process, **{field: value for field, value in extra.items() if field in _FIELDS})
    return process


def _log_file_names(files: object) -> tuple[Any, ...] | None:
    if not isinstance(files, list) or not files:
        return None
    return tuple(_lowercase_keys(file).get("name") if isinstance(file, dict) else file for file in files)


def _from_ducc_units(value: object, scale: int = 1) -> object:
    """Return a number in our units, of which one is `scale` of DUCC's. A negative number means unset."""
    if isinstance(value, str) and is_ducc_id(value.strip().removeprefix("-")):
        value = int(value)
    if type(value) is not int and type(value) is not float:
        return value
    if value < 0:
        return None
    return value if scale == 1 else value / scale


def write_processes(processes: Sequence[Process], written_at: float) -> bytes:
    """Return the gzipped file of one job's processes. The format has no time, so that goes in the gzip header."""
    numbered = sorted(zip(_assign_ids(processes), processes, strict=True), key=lambda pair: pair[0])
    document = {str(number): _to_record(number, process) for number, process in numbered}
    if job_id_of(document, None) != processes[0].job:
        next(iter(document.values())).setdefault(_EXTRA, {})["job"] = processes[0].job
    return gzip.compress(orjson.dumps(document), mtime=min(int(written_at), 2**32 - 1))


def _assign_ids(processes: Sequence[Process]) -> list[int]:
    """Keep the ids that DUCC could have given, and number the rest. 0 is for the driver alone."""
    own = {each.id: int(each.id) for each in processes if is_ducc_id(each.id) and not each.id.startswith("0")}
    if driver := next((each for each in processes if each.role == "driver"), None):
        own[driver.id] = 0
    spare = count(max(own.values(), default=0) + 1)
    return [own[each.id] if each.id in own else next(spare) for each in processes]


def _to_record(number: int, process: Process) -> dict[str, Any]:
    """Translate a process into DUCC's fields. Whatever would not read back the same also goes under `_EXTRA`."""
    texts = {
        "logDirectory": process.log_dir,
        "hostName": process.node,
        "agentReason": process.reason,
        "jConsole": process.debug_url,
    }
    init_start, init_end = _to_ducc_window(process.init_started, process.init_ended)
    run_start, run_end = _to_ducc_window(process.run_started, process.run_ended)
    record: dict[str, Any] = {
        "id": number,
        "hostPid": process.pid or 0,
        "logFileList": [{"name": name} for name in process.log_files or ()],
        **{name: text for name, text in texts.items() if text is not None},
        "schedulerState": process.scheduler_state or "Undefined",
        "schedulerReason": process.scheduler_reason or "Undefined",
        "agentState": process.state or "Undefined",
        "timeInitStart": init_start,
        "timeInitEnd": init_end,
        "timeRunStart": run_start,
        "timeRunEnd": run_end,
        "timeGC": _to_ducc_units(process.gc_s, _MS_PER_S),
        "pageIn": _to_ducc_units(process.page_ins),
        "swap": _to_ducc_units(process.swap_bytes),
        "swapMax": _to_ducc_units(process.swap_max_bytes),
        "rss": _to_ducc_units(process.rss_bytes),
        "rssMax": _to_ducc_units(process.rss_max_bytes),
        "wiTimeAvg": _to_ducc_units(process.work_avg_s),
        "wiTimeMax": _to_ducc_units(process.work_max_s),
        "wiTimeMin": _to_ducc_units(process.work_min_s),
        "wiDone": _to_ducc_units(process.work_done),
        "wiError": _to_ducc_units(process.work_error),
        "wiRetry": _to_ducc_units(process.work_retry),
        "wiPreempt": _to_ducc_units(process.work_preempt),
    }
    read_back = _from_record(process.job, str(number), _lowercase_keys(record))
    lost = {field: getattr(process, field) for field in _FIELDS if getattr(process, field) != getattr(read_back, field)}
    if lost:
        record[_EXTRA] = lost
    return record


def _to_ducc_window(started: float | None, ended: float | None) -> tuple[int, int]:
    return (0, 0) if started is None else (_to_ducc_units(started, _MS_PER_S), _to_ducc_units(ended, _MS_PER_S))


def _to_ducc_units(value: float | None, scale: int = 1) -> int:
    return _UNSET if value is None else min(round(value * scale), _MAX_LONG)
