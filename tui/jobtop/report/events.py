"""The events that the reporter builds: their fields as TypedDicts, and a function that makes each type of event.

The protocol's structs need msgspec, which is too heavy to load into every program. A test holds these fields to
theirs. `jobtop run` uses them too, so both producers describe a thing in one way.
"""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, TypedDict

if TYPE_CHECKING:
    from jobtop.protocol.events import Gpu, JobState, Life, TimeSpent

_MAX_NAME_CHARS = 512
_ENCODER = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":"))

PlainEvent = Mapping[str, Any]
"""Any event as JSON data: one that is made here, or a line that a program wrote."""


class Attribution(TypedDict):
    """The job, process and node that an exchange or a phase belongs to."""

    job: str
    process: str
    node: str


class PidAttribution(TypedDict):
    """A pid, from which `jobtop run` fills in the job, process and node."""

    pid: int


AnyAttribution = Attribution | PidAttribution


class ProcessKey(TypedDict):
    """The fields that identify a process's record."""

    job: str
    id: str


class JobFields(TypedDict, total=False):
    """What a producer reports about its job."""

    name: str | None
    user: str
    state: "JobState"
    detail: str | None
    started: float
    ended: float | None
    exit: str | None
    reporter: str


class ProcessFields(TypedDict, total=False):
    """What a producer reports about a process. None clears a field."""

    name: str
    pid: int
    node: str
    rank: int | None
    role: Literal["worker"] | None
    state: str
    exit: str | None
    stale: bool | None
    run_started: float | None
    run_ended: float | None
    gc_s: float
    cpu_percent: float | None
    threads: int | None
    page_ins: int
    rss_bytes: int | None
    rss_max_bytes: int | None
    swap_bytes: int | None
    swap_max_bytes: int | None
    read_bytes: int | None
    written_bytes: int | None
    work_done: int
    work_error: int
    work_avg_s: float
    work_min_s: float
    work_max_s: float
    parent: str | None
    idle_s: int | None
    time_spent: "TimeSpent | None"
    gpu_percent: float | None
    gpu_memory_bytes: int | None
    gpu_devices: "tuple[Gpu, ...] | None"


class RunnerFields(TypedDict, total=False):
    """What a process reports only to `jobtop run`. These are not in the protocol."""

    pid_namespace: str | None
    """Lets it see that the process has ended, even if no sample ever caught it."""
    is_batching: bool
    """Whether spans would be lost if the process were killed now."""


class PhaseFigures(TypedDict, total=False):
    """A phase's measured figures. One that is unknown is left out."""

    cpu_percent: float
    rss_bytes: int
    threads: int
    disk_bytes_per_s: int


class PhaseFields(PhaseFigures):
    """What the reporter reports about a phase."""

    id: str
    ts: float
    name: str
    started: float
    duration_s: float


class ExchangeFields(TypedDict, total=False):
    """What the reporter reports about the start or end of an exchange, or a whole one."""

    id: str
    ts: float
    life: "Life"
    name: str
    elapsed_s: float
    details: str


class DropFields(TypedDict):
    """What makes an exchange a notice of dropped events."""

    life: "Life"
    name: str
    details: str


def job_event(job: str, fields: JobFields, *, ts: float | None = None) -> PlainEvent:
    """Return an upsert of a job."""
    return {"type": "job", "id": job, **fields} | ({} if ts is None else {"ts": ts})


def process_event(
    key: ProcessKey | PidAttribution, fields: ProcessFields | RunnerFields, *, ts: float | None = None
) -> PlainEvent:
    """Return an upsert of a process."""
    event = {"type": "process", **key, **fields}
    if ts is not None:
        event["ts"] = ts
    return event


def phase_event(attribution: AnyAttribution, fields: PhaseFields) -> PlainEvent:
    """Return an upsert of a phase, whose figures are of this process alone."""
    if "pid" in attribution:
        # `without_children` asks `jobtop run` to add what the child processes used.
        return {"type": "phase", **attribution, **fields, "without_children": True}
    # The protocol's phases have no node.
    return {"type": "phase", "job": attribution["job"], "process": attribution["process"], **fields}


def exchange_event(attribution: AnyAttribution, fields: ExchangeFields) -> PlainEvent:
    """Return an exchange event."""
    return {"type": "exchange", **attribution, **fields}


def drop_fields(count: int | None) -> DropFields:
    """Describe dropped events. `count` is None for a killed process, since nobody can count what it held."""
    details = "ended abruptly; its last spans may be missing" if count is None else f"{count:,} events dropped"
    return {"life": "error", "name": "jobtop.dropped", "details": details}


def drop_notice(count: int, attribution: AnyAttribution) -> PlainEvent:
    """Return an exchange that shows a loss in the exchange log, where the missing rows would be."""
    return {"type": "exchange", **attribution, **drop_fields(count)}


def encode_json(value: object) -> bytes:
    """Return events as compact JSON. orjson is quicker, but takes 2 MB."""
    return _ENCODER.encode(value).encode(errors="replace")


def json_safe_name(name: object) -> str:
    """Return a name as JSON can carry it, whatever the program passed."""
    if type(name) is str and name.isascii():
        return name[:_MAX_NAME_CHARS]
    try:
        return str(name)[:_MAX_NAME_CHARS].encode(errors="replace").decode()
    except Exception:
        return type(name).__name__
