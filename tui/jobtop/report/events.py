"""The events that the reporter builds, as TypedDicts.

The protocol's structs need msgspec, which is too heavy to load into every program. A test holds these fields to
theirs. `jobtop run` passes the `...Fields` groups to the structs, so both producers describe a thing in one way.

Modules that unpack one of these into another turn off mypy's `extra-checks`, which forbids that for fear of subclasses.
Misspelt keys and wrong values are still errors.
"""

# mypy: no-extra-checks

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, Required, TypedDict

if TYPE_CHECKING:
    from jobtop.protocol.events import JobState, Life

_MAX_NAME_CHARS = 512

PlainEvent = Mapping[str, Any]
"""Any event as JSON data: one of the types here, a converted struct, or a line that a worker wrote."""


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


class PhaseFields(TypedDict, total=False):
    """A phase's measured figures. One that is unknown is left out."""

    cpu_percent: float
    rss_bytes: int
    threads: int
    disk_bytes_per_s: int


class DropFields(TypedDict):
    """What makes an exchange a notice of dropped events."""

    life: "Life"
    name: str
    details: str


class JobEvent(JobFields):
    """An upsert of a job."""

    type: Literal["job"]
    id: str


class ProcessEvent(ProcessFields, total=False):
    """An upsert of a process, identified by a `ProcessKey` or, for `jobtop run`, by its pid."""

    type: Required[Literal["process"]]
    ts: float
    job: str
    id: str
    pid_namespace: str | None
    """Only for `jobtop run`: lets it see that the process has ended, even if no sample ever caught it."""
    is_batching: bool
    """Only for `jobtop run`: whether spans would be lost if the process were killed now."""


class _AttributedEvent(TypedDict, total=False):
    ts: float
    id: str
    name: str
    job: str
    process: str
    node: str
    pid: int


class PhaseEvent(_AttributedEvent, PhaseFields, total=False):
    """An upsert of a phase."""

    type: Required[Literal["phase"]]
    started: float
    duration_s: float
    without_children: bool
    """Only for `jobtop run`: the figures leave out child processes, which it can add."""


class ExchangeEvent(_AttributedEvent, total=False):
    """The start or end of an exchange, or a whole one."""

    type: Required[Literal["exchange"]]
    life: "Life"
    elapsed_s: float
    details: str


def drop_fields(count: int | None) -> DropFields:
    """Describe dropped events. `count` is None for a killed process, since nobody can count what it held."""
    details = "ended abruptly; its last spans may be missing" if count is None else f"{count:,} events dropped"
    return {"life": "error", "name": "jobtop.dropped", "details": details}


def drop_notice(count: int, attribution: AnyAttribution) -> ExchangeEvent:
    """Return an exchange that shows a loss in the exchange log, where the missing rows would be."""
    return {"type": "exchange", **drop_fields(count), **attribution}


def json_safe_name(name: object) -> str:
    """Return a name as JSON can carry it, whatever the program passed."""
    if type(name) is str and name.isascii():
        return name[:_MAX_NAME_CHARS]
    try:
        return str(name)[:_MAX_NAME_CHARS].encode(errors="replace").decode()
    except Exception:
        return type(name).__name__
