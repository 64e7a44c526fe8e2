"""The event types of the protocol. docs/protocol.md gives the meaning of each field.

These types accept only the canonical spelling of a value, so that a clean batch is validated in one call.
`validation` normalizes the other spellings first, guided by each field's `kind`.

`jobtop schema` prints the docstring of each event type as its description.
"""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Required, TypedDict, final, get_args

from msgspec import UNSET, Meta, Struct

# `replace` copies a struct with some fields changed. mypy checks their names and types only for the dataclass one.
if TYPE_CHECKING:
    from dataclasses import replace as replace
else:
    from msgspec.structs import replace as replace

PROTOCOL_VERSION = 1
MAX_TEXT_CHARS = 4096
MAX_ID_CHARS = 512
MAX_LABEL_NAME_CHARS = 320
MAX_LABEL_VALUE_CHARS = 1024
MAX_EPOCH_S = 1e11
MAX_AMOUNT = 2**63 - 1

Id = Annotated[str, Meta(min_length=1, max_length=MAX_ID_CHARS, extra={"kind": "id"})]
Text = Annotated[str, Meta(max_length=MAX_TEXT_CHARS, extra={"kind": "text"})]
Time = Annotated[float, Meta(ge=0, le=MAX_EPOCH_S, extra={"kind": "time"})]
Seconds = Annotated[float, Meta(ge=0, le=MAX_AMOUNT)]
Count = Annotated[int, Meta(ge=0, le=MAX_AMOUNT)]
Amount = Count | Seconds
SeqNumber = Annotated[int, Meta(ge=1, le=2**53)]
LabelName = Annotated[str, Meta(max_length=MAX_LABEL_NAME_CHARS)]
LabelValue = Annotated[str, Meta(max_length=MAX_LABEL_VALUE_CHARS)]
Labels = Annotated[dict[LabelName, LabelValue | None], Meta(extra={"kind": "labels"})]
"""A source's own fields, as names to text. `protocol.labels` has their rules. Stored ones never change."""

NodeState = Literal["free", "busy", "deploying", "configuring", "to_be_removed", "down", "lost", "asleep"]
JobState = Literal["pending", "running", "paused", "completed", "failed", "cancelled", "unknown"]
Scope = Literal["nodes", "jobs", "processes"]
LinkState = Literal["up", "down", "forbidden"]
Figure = Literal["nodes", "allocation"]
LogName = Literal["exchanges", "changes"]
Life = Literal["start", "end", "error", "lost"]

NODE_STATES: tuple[NodeState, ...] = get_args(NodeState)
JOB_STATES: tuple[JobState, ...] = get_args(JobState)
FINISHED_JOB_STATES = frozenset({"completed", "failed", "cancelled", "unknown"})
SCOPES: tuple[Scope, ...] = get_args(Scope)
_FAILURE_FIELDS = ("restarts", "cause", "node_failed")
LATER_FIELDS = {
    "source": {
        *("note", "partial", "status_ok", "clock_warning", "from_file", "epoch", "first_epochs"),
        *("opens_on", "words", "routine_states", "only_user", "polled_at", "changes", "usage", "listed_at"),
        *("system", "context", "loaded_at", "attached", "only_queue"),
    },
    "node": {"labels", "gpu_devices", "gpu_type", "gpus_by_type", "schedulable", "closed_groups"},
    "job": {
        *_FAILURE_FIELDS,
        *("completing_since", "cpus_pending", "gpus_pending", "memory_request_bytes"),
        *("reporter", "run_exchange", "seen_changed", "labels"),
        *("account", "work_dir", "script", "exceeded", "last_error", "used", "wait"),
        *("gpu_type", "unlisted_tasks", "earlier_runs"),
    },
    "process": {
        *_FAILURE_FIELDS,
        *("failed", "restarted", "restarting", "rss_includes_cache", "labels"),
        *("cpus", "cpus_limit", "memory_request_bytes", "memory_limit_bytes", "spilled_bytes"),
        *("parent", "idle_s", "time_spent", "gpu_percent", "gpu_memory_bytes", "gpu_idle_s", "gpu_devices"),
    },
    "phase": {"detected"},
    "exchange": {"labels"},
    "history": {
        *("first_relays", "resends_changes", "activity_covered_s", "activity_by_minute", "activity_by_hour"),
        *("dropped_failures", "continues"),
    },
}
"""By type of event, fields that a release ignored as unknown. An existing producer may use such a name for something
else, so a value that does not fit costs only the field, and not the event."""
RELAY_FIELDS = frozenset(
    {"at", "origin", "epoch", "seq", "row_started", "link_since", "seen_changed", "seen_finished", "seen_progress"}
)
"""What only a relay or a recording writes."""

ABSENT: Any = UNSET
"""The default of an upsert's field: keep the old value. A stored record holds None in its place."""


class BaseEvent(
    Struct, frozen=True, gc=False, kw_only=True, omit_defaults=True, forbid_unknown_fields=True, tag_field="type"
):
    """The fields that every event has. An unknown field fails the quick validation, so that it is reported."""

    ts: Time | None = None
    source: Id | None = None
    at: Time | None = None
    origin: Id | None = None


class Change(Struct, frozen=True, gc=False, kw_only=True, omit_defaults=True):
    """One change of a node's, job's or process's state. A relay sends those from before a viewer joined."""

    seq: SeqNumber
    time: Time
    kind: Literal["node", "job", "process"]
    id: Id
    job: Id | None = None
    parent: Id | None = None
    nodes: tuple[Id, ...] | None = None
    old_state: Text | None = None
    new_state: Text | None = None
    reason: Text | None = None
    cause: Text | None = None
    node_failed: bool | None = None
    started: Time | None = None
    first_time: Time | None = None


class JobUsage(Struct, frozen=True, gc=False, kw_only=True):
    """One job's CPU and memory over time. A relay sends those from before a viewer joined."""

    job: Id
    since: Time
    step_s: Seconds = 0
    samples: tuple[tuple[Time, Seconds | None, Seconds | None, bool], ...] = ()


class ResourcesUsed(TypedDict, total=False):
    """What a finished job used over its last run. A figure that was not measured is left out."""

    elapsed_s: Seconds
    cpu_s: Seconds
    memory_bytes: Amount
    node_memory_bytes: Amount
    gpu_percent: Seconds
    is_gpu_peak: bool
    ranks: Count
    is_partial: bool


class Wait(TypedDict, total=False):
    """Why a job has not started, in plain words, and what its user can do."""

    explanation: Text
    advice: Text
    never_starts: bool
    is_held: bool


class UnlistedTasks(TypedDict, total=False):
    """The tasks of an array that wait and are not yet jobs of their own, and what each of them asks for."""

    count: Required[Count]
    cpus: Amount
    gpus: Amount


class EarlierRun(TypedDict, total=False):
    """A run of a job that ended in a requeue, and what it held."""

    started: Required[Time]
    ended: Required[Time]
    cpus: Amount
    gpus: Amount


class GpuCount(TypedDict, total=False):
    """A node's GPUs of one type. `gpu_type` is left out for those that have none."""

    gpu_type: Text
    gpus: Required[Amount]
    gpus_used: Amount


class TimeSpent(TypedDict, total=False):
    """Where a process's time goes. The first four shares add up to 100, and a lock's is part of the sleep."""

    on_cpu_percent: Amount
    cpu_wait_percent: Amount
    disk_wait_percent: Amount
    asleep_percent: Amount
    lock: Text
    lock_percent: Amount


class Gpu(TypedDict, total=False):
    """One GPU, with the figures of the whole device. A figure that is unknown is left out."""

    id: Required[Id]
    index: Count
    model: Text
    busy_percent: Amount
    memory_used_bytes: Amount
    memory_bytes: Amount
    power_w: Amount
    idle_s: Amount
    warning: Text
    is_shared: bool


class SourceEvent(BaseEvent, tag="source", frozen=True, kw_only=True):
    """Describes the source itself: its name, its status and the state of its link."""

    protocol: Count | None = None
    name: Text | None = None
    status: Text | None = ABSENT
    status_ok: bool | None = None
    link: LinkState | None = None
    scope: tuple[Scope, ...] | None = None
    reason: Text | None = None
    link_since: Time | None = None
    simulated: bool | None = None
    accepts: tuple[Text, ...] | None = None
    state_names: dict[Id, Text] | None = None
    leads_with: Figure | None = None
    opens_on: LogName | None = None
    words: dict[Id, Text] | None = None
    routine_states: dict[Id, tuple[Text, ...]] | None = None
    only_user: Text | None = ABSENT
    only_queue: Text | None = ABSENT
    system: Text | None = None
    context: Text | None = ABSENT
    polled_at: Time | None = None
    loaded_at: Time | None = None
    attached: tuple[Id, ...] | None = None
    note: Text | None = ABSENT
    clock_warning: Text | None = None
    partial: tuple[Scope, ...] | None = None
    changes: tuple[Change, ...] | None = None
    usage: JobUsage | None = None
    listed_at: dict[Scope, Time] | None = None
    from_file: bool | None = None
    epoch: Id | None = None
    first_epochs: tuple[tuple[Id, Count], ...] | None = None


class Upsert(BaseEvent, frozen=True, kw_only=True):
    """An event that creates, updates or removes the record with its id. None clears a field; ABSENT keeps it."""

    id: Id
    removed: bool | None = None


class Node(Upsert, tag="node", frozen=True, kw_only=True):
    """Creates, updates or removes a node: a machine that runs jobs."""

    state: NodeState = ABSENT
    since: Time | None = ABSENT
    detail: Text | None = ABSENT
    reason: Text | None = ABSENT
    groups: tuple[Text, ...] | None = ABSENT
    locked: bool | None = ABSENT
    cpus: Amount | None = ABSENT
    cpus_used: Amount | None = ABSENT
    gpus: Amount | None = ABSENT
    gpus_used: Amount | None = ABSENT
    memory_bytes: Amount | None = ABSENT
    memory_used_bytes: Amount | None = ABSENT
    labels: Labels | None = ABSENT
    gpu_devices: tuple[Gpu, ...] | None = ABSENT
    gpu_type: Text | None = ABSENT
    gpus_by_type: tuple[GpuCount, ...] | None = ABSENT
    schedulable: bool | None = ABSENT
    closed_groups: tuple[Text, ...] | None = ABSENT
    seen_changed: Time | None = ABSENT


class Job(Upsert, tag="job", frozen=True, kw_only=True):
    """Creates, updates or removes a job."""

    name: Text | None = ABSENT
    user: Text | None = ABSENT
    queue: Text | None = ABSENT
    kind: Literal["job", "service", "reservation"] | None = ABSENT
    state: JobState | None = ABSENT
    detail: Text | None = ABSENT
    reason: Text | None = ABSENT
    parent: Id | None = ABSENT
    aliases: tuple[Id, ...] | None = ABSENT
    nodes: tuple[Id, ...] | None = ABSENT
    cpus: Amount | None = ABSENT
    gpus: Amount | None = ABSENT
    memory_limit_bytes: Amount | None = ABSENT
    time_limit_s: Amount | None = ABSENT
    submitted: Time | None = ABSENT
    expected_start: Time | None = ABSENT
    started: Time | None = ABSENT
    ended: Time | None = ABSENT
    exit: Text | None = ABSENT
    work_total: Amount | None = ABSENT
    work_done: Amount | None = ABSENT
    work_error: Amount | None = ABSENT
    log_files: tuple[Text, ...] | None = ABSENT
    cpus_pending: Amount | None = ABSENT
    gpus_pending: Amount | None = ABSENT
    completing_since: Time | None = ABSENT
    run_exchange: Id | None = ABSENT
    reporter: Id | None = ABSENT
    labels: Labels | None = ABSENT
    memory_request_bytes: Amount | None = ABSENT
    restarts: Count | None = ABSENT
    cause: Text | None = ABSENT
    node_failed: bool | None = ABSENT
    account: Text | None = ABSENT
    work_dir: Text | None = ABSENT
    script: Text | None = ABSENT
    exceeded: Literal["time", "memory"] | None = ABSENT
    last_error: Text | None = ABSENT
    used: ResourcesUsed | None = ABSENT
    wait: Wait | None = ABSENT
    gpu_type: Text | None = ABSENT
    unlisted_tasks: UnlistedTasks | None = ABSENT
    earlier_runs: tuple[EarlierRun, ...] | None = ABSENT
    seen_changed: Time | None = ABSENT
    seen_finished: Time | None = ABSENT
    seen_progress: Time | None = ABSENT


class Process(Upsert, tag="process", frozen=True, kw_only=True):
    """Creates, updates or removes a process of a job."""

    job: Id
    name: Text | None = ABSENT
    role: Literal["driver", "worker", "step"] | None = ABSENT
    rank: Count | None = ABSENT
    node: Id | None = ABSENT
    pid: Count | None = ABSENT
    pids: tuple[Count, ...] | None = ABSENT
    state: Text | None = ABSENT
    reason: Text | None = ABSENT
    exit: Text | None = ABSENT
    stale: bool | None = ABSENT
    scheduler_state: Text | None = ABSENT
    scheduler_reason: Text | None = ABSENT
    init_started: Time | None = ABSENT
    init_ended: Time | None = ABSENT
    run_started: Time | None = ABSENT
    run_ended: Time | None = ABSENT
    gc_s: Amount | None = ABSENT
    cpu_percent: Amount | None = ABSENT
    threads: Amount | None = ABSENT
    page_ins: Amount | None = ABSENT
    rss_bytes: Amount | None = ABSENT
    rss_max_bytes: Amount | None = ABSENT
    swap_bytes: Amount | None = ABSENT
    swap_max_bytes: Amount | None = ABSENT
    read_bytes: Amount | None = ABSENT
    written_bytes: Amount | None = ABSENT
    work_done: Amount | None = ABSENT
    work_error: Amount | None = ABSENT
    work_retry: Amount | None = ABSENT
    work_preempt: Amount | None = ABSENT
    work_avg_s: Amount | None = ABSENT
    work_min_s: Amount | None = ABSENT
    work_max_s: Amount | None = ABSENT
    log_dir: Text | None = ABSENT
    log_files: tuple[Text, ...] | None = ABSENT
    debug_url: Text | None = ABSENT
    rss_includes_cache: bool | None = ABSENT
    labels: Labels | None = ABSENT
    cpus: Amount | None = ABSENT
    cpus_limit: Amount | None = ABSENT
    memory_request_bytes: Amount | None = ABSENT
    memory_limit_bytes: Amount | None = ABSENT
    spilled_bytes: Amount | None = ABSENT
    restarts: Count | None = ABSENT
    restarted: Time | None = ABSENT
    restarting: bool | None = ABSENT
    failed: bool | None = ABSENT
    cause: Text | None = ABSENT
    node_failed: bool | None = ABSENT
    parent: Id | None = ABSENT
    idle_s: Amount | None = ABSENT
    time_spent: TimeSpent | None = ABSENT
    gpu_percent: Amount | None = ABSENT
    gpu_memory_bytes: Amount | None = ABSENT
    gpu_idle_s: Amount | None = ABSENT
    gpu_devices: tuple[Gpu, ...] | None = ABSENT
    seen_progress: Time | None = ABSENT


class Phase(Upsert, tag="phase", frozen=True, kw_only=True):
    """Creates, updates or removes a phase: a span of time in a job or process, with its use of resources."""

    job: Id
    process: Id | None = ABSENT
    name: Text | None = ABSENT
    started: Time | None = ABSENT
    duration_s: Amount | None = ABSENT
    cpu_percent: Amount | None = ABSENT
    rss_bytes: Amount | None = ABSENT
    memory_percent: Amount | None = ABSENT
    threads: Amount | None = ABSENT
    power_w: Amount | None = ABSENT
    disk_bytes_per_s: Amount | None = ABSENT
    download_bytes_per_s: Amount | None = ABSENT
    upload_bytes_per_s: Amount | None = ABSENT
    ref_node: Text | None = ABSENT
    ref_cores: Amount | None = ABSENT
    ref_mhz: Amount | None = ABSENT
    metrics: dict[Text, int | float | None] | None = ABSENT
    detected: bool | None = ABSENT


@final
class Exchange(BaseEvent, tag="exchange", frozen=True, kw_only=True):
    """Starts or ends a timed operation, such as a request, or reports a whole one."""

    id: Id | None = None
    life: Life | None = None
    name: Text | None = None
    direction: Literal["send", "receive", "reply"] | None = None
    job: Id | None = None
    process: Id | None = None
    node: Id | None = None
    elapsed_s: Seconds | None = None
    slow_after_s: Seconds | None = None
    warning: Text | None = None
    details: Text | None = None
    labels: Labels | None = None
    amends: bool | None = None
    epoch: Id | None = None
    seq: SeqNumber | None = None
    row_started: Annotated[float, Meta(extra={"kind": "time"})] | None = None


class Sync(BaseEvent, tag="sync", frozen=True, kw_only=True):
    """Begins or ends a full listing. Whatever is not listed in between is gone."""

    stage: Literal["begin", "end"]
    scope: tuple[Scope, ...] | None = None


class Tick(BaseEvent, tag="tick", frozen=True, kw_only=True):
    """Gives the time when there is nothing else to send, or corrects the clock."""

    step_s: Annotated[float, Meta(ge=-MAX_EPOCH_S, le=MAX_EPOCH_S)] | None = None


ActivitySums = tuple[float, float, float, float, float, float, float]
"""The fields of `activity.Utilization`, in order."""


class History(BaseEvent, tag="history", frozen=True, kw_only=True):
    """Gives a relay's viewer what records cannot: peaks, past activity, and which exchanges are open."""

    epoch: Id
    continues: Id | None = None
    first_relays: tuple[Id, ...] = ()
    peaks: dict[Id, Count] = {}
    combined_peaks: dict[Id, Count] = {}
    activity: ActivitySums | None = None
    activity_by_second: tuple[ActivitySums, ...] = ()
    open_seqs: tuple[SeqNumber, ...] = ()
    evicted: dict[Id, Count] = {}
    resends_changes: bool = False
    activity_covered_s: Seconds | None = None
    activity_by_minute: tuple[ActivitySums, ...] = ()
    activity_by_hour: tuple[ActivitySums, ...] = ()
    dropped_failures: tuple[tuple[Time, Count, Count], ...] = ()


class Recording(BaseEvent, tag="recording", frozen=True, kw_only=True):
    """Marks the beginning or end of a recording, or the point at which its source first gave a time."""

    stage: Literal["begin", "clock", "end"]
    stopped: bool | None = None
    filter: Text | None = None
    moment: Time | None = None
    job: Id | None = None
    job_source: Id | None = None
    view: Text | None = None


Event = SourceEvent | Node | Job | Process | Phase | Exchange | Sync | Tick | History | Recording
EVENT_TYPES: dict[str, type[Event]] = {kind.__struct_config__.tag: kind for kind in get_args(Event)}
