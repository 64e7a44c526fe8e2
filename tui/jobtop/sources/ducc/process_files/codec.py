"""The content of `job-processes-data.json.gz`, read and written."""

import gzip
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from pathlib import PurePosixPath
from typing import Any

import orjson
from msgspec import to_builtins

from jobtop.protocol.events import Process
from jobtop.protocol.framing import RawEvent, Unreadable
from jobtop.sources.ducc.field_parsers import is_ducc_id, none_if_undefined
from jobtop.sources.ducc.states import ENDED_PROCESS_STATES

_TEXT_FIELDS = {"logDirectory": "log_dir", "hostName": "node", "agentReason": "reason", "jConsole": "debug_url"}
_STATE_FIELDS = {"schedulerState": "scheduler_state", "schedulerReason": "scheduler_reason", "agentState": "state"}
_TIME_WINDOWS = {"timeInit": "init", "timeRun": "run"}
_NUMBER_FIELDS = {
    "timeGC": ("gc_s", 1000),
    "pageIn": ("page_ins", 1),
    "swap": ("swap_bytes", 1),
    "swapMax": ("swap_max_bytes", 1),
    "rss": ("rss_bytes", 1),
    "rssMax": ("rss_max_bytes", 1),
    "wiTimeAvg": ("work_avg_s", 1),
    "wiTimeMax": ("work_max_s", 1),
    "wiTimeMin": ("work_min_s", 1),
    "wiDone": ("work_done", 1),
    "wiError": ("work_error", 1),
    "wiRetry": ("work_retry", 1),
    "wiPreempt": ("work_preempt", 1),
}
"""Our field, and how many of DUCC's units make one of ours."""
_EXTRA = "jobtop"
"""Holds what DUCC's fields cannot, in the files that we write."""
_FIELDS = [
    field
    for field in Process.__struct_fields__
    if field not in ("ts", "at", "source", "removed", "job") and not field.startswith("seen_")
]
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


def read_processes(document: Mapping[str, Any], job: str) -> Iterator[RawEvent | Unreadable]:
    for key, record in document.items():
        if isinstance(record, dict):
            yield {"type": "process", "job": job, **_from_record(key, _lowercase_keys(record))}
        else:
            yield Unreadable("expected an object for each process")


def _lowercase_keys(record: Mapping[str, Any]) -> dict[str, Any]:
    return {key.lower(): value for key, value in record.items()}


def _from_record(key: str, record: Mapping[str, Any]) -> RawEvent:
    """Give every field, so that one which has gone from the file is cleared. The model rejects a wrong type."""
    process: RawEvent = dict.fromkeys(_FIELDS)
    process |= {
        "id": key,
        "role": "driver" if key == "0" else "worker",
        "pid": _from_ducc_units(record.get("hostpid")) or None,
    }
    process |= {field: record.get(name.lower()) or None for name, field in _TEXT_FIELDS.items()}
    for name, field in _STATE_FIELDS.items():
        word = record.get(name.lower())
        process[field] = none_if_undefined(word) if isinstance(word, str) else word
    for name, window in _TIME_WINDOWS.items():
        for suffix, end in (("start", "started"), ("end", "ended")):
            process[f"{window}_{end}"] = _from_ducc_units(record.get(name.lower() + suffix), 1000) or None
    process |= {
        field: _from_ducc_units(record.get(name.lower()), scale) for name, (field, scale) in _NUMBER_FIELDS.items()
    }
    if isinstance(files := record.get("logfilelist"), list) and files:
        process["log_files"] = [_lowercase_keys(file).get("name") if isinstance(file, dict) else file for file in files]
    if str(process["state"]).lower() in ENDED_PROCESS_STATES and process["run_started"] is None:
        # It died before it ran. Without an end it would count as alive.
        process["run_ended"] = process["run_ended"] or process["init_ended"]
    if isinstance(extra := record.get(_EXTRA), dict):
        process |= {field: value for field, value in extra.items() if field in _FIELDS}
    return process


def _from_ducc_units(value: object, scale: int = 1) -> object:
    if isinstance(value, str) and is_ducc_id(value.strip().removeprefix("-")):
        value = int(value)
    if type(value) is not int and type(value) is not float:
        return value
    return None if value < 0 else value if scale == 1 else value / scale


def write_processes(processes: Sequence[Process], written_at: float) -> bytes:
    """Return one job's file. It has no time of its own, so that goes in the gzip header."""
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
    ours = orjson.loads(orjson.dumps(to_builtins(process)))
    record: dict[str, Any] = {"id": number, "hostPid": process.pid or 0}
    record["logFileList"] = [{"name": name} for name in process.log_files or ()]
    record |= {name: ours[field] for name, field in _TEXT_FIELDS.items() if ours[field] is not None}
    record |= {name: ours[field] or "Undefined" for name, field in _STATE_FIELDS.items()}
    for name, window in _TIME_WINDOWS.items():
        started, ended = ours[f"{window}_started"], ours[f"{window}_ended"]
        ends = (0, 0) if started is None else (_to_ducc_units(started, 1000), _to_ducc_units(ended, 1000))
        record[f"{name}Start"], record[f"{name}End"] = ends
    record |= {name: _to_ducc_units(ours[field], scale) for name, (field, scale) in _NUMBER_FIELDS.items()}
    read_back = _from_record(str(number), _lowercase_keys(record))
    if lost := {field: ours.get(field) for field in _FIELDS if ours.get(field) != read_back[field]}:
        record[_EXTRA] = lost
    return record


def _to_ducc_units(value: float | None, scale: int) -> int:
    return _UNSET if value is None else min(round(value * scale), _MAX_LONG)
