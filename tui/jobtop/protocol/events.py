"""The event types of the protocol. docs/reference/protocol.md gives the rules by which they are applied.

These types accept only the canonical spelling of a value, so that a clean batch is validated in one call.
`validation` normalizes the other spellings first, guided by each field's `kind`.

`jobtop schema` prints the docstring of each type and of each field as its description. It adds the unit of a `Time`.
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
Number = Annotated[float, Meta(ge=0, le=MAX_AMOUNT)]
Count = Annotated[int, Meta(ge=0, le=MAX_AMOUNT)]
Amount = Count | Number
"""Like `Number`, but an integer stays one."""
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
    """When it happened; by default, now on the source's clock."""
    source: Id | None = None
    """Which cluster it is about, where one stream carries several. It is part of every identity."""
    at: Time | None = None
    """From a relay or a recording: the source's clock when the event was taken in. It alone then drives the clock."""
    origin: Id | None = None
    """From a relay or a recording: which producer pushed the event in."""


class Change(Struct, frozen=True, gc=False, kw_only=True, omit_defaults=True):
    """One change of a node's, job's or process's state. A relay sends those from before a viewer joined."""

    seq: SeqNumber
    """Its number among the source's changes, from 1."""
    time: Time
    """The source's own time for the new state, or else when the change was seen."""
    kind: Literal["node", "job", "process"]
    """What changed."""
    id: Id
    """The id of the node, job or process."""
    job: Id | None = None
    """The id of its job."""
    parent: Id | None = None
    """The array or other job that its job is part of."""
    nodes: tuple[Id, ...] | None = None
    """Its nodes. For a job that stops running, those that it ran on."""
    old_state: Text | None = None
    """The state before. It is unknown for something that has just appeared."""
    new_state: Text | None = None
    """The state after."""
    reason: Text | None = None
    """Why it changed, in words."""
    cause: Text | None = None
    """For a failure, words that are the same for all that failed alike. For a node, why it had been down or lost."""
    node_failed: bool | None = None
    """Whether it changed because its node was lost."""
    started: Time | None = None
    """When the job's or process's run began. For a node that was down or lost, since when it was."""
    first_time: Time | None = None
    """What `time` was before any correction of the clock."""


class JobUsage(Struct, frozen=True, gc=False, kw_only=True):
    """One job's CPU and memory over time. A relay sends those from before a viewer joined."""

    job: Id
    """The id of the job."""
    since: Time
    """When the last sample ends."""
    step_s: Number = 0
    """Neighbouring samples that together last no more than this many seconds are merged."""
    samples: tuple[tuple[Time, Number | None, Number | None, bool], ...] = ()
    """Each is `[time, cpu_percent, rss_bytes, is_partial]`, and lasts until the next."""


class ResourcesUsed(TypedDict, total=False):
    """What a finished job used over its last run. A figure that was not measured is left out."""

    elapsed_s: Number
    """How long it ran, in seconds, without any time spent suspended."""
    cpu_s: Number
    """Its CPU time, in seconds."""
    memory_bytes: Amount
    """Its peak memory, in bytes."""
    node_memory_bytes: Amount
    """The most memory that can have been on one node, in bytes."""
    gpu_percent: Number
    """How busy its GPUs were, in percent, up to 100."""
    is_gpu_peak: bool
    """Whether `gpu_percent` is a peak, and not a mean."""
    ranks: Count
    """How many processes its CPUs were divided among."""
    is_partial: bool
    """Whether some of it failed or was not sampled, so that the figures do not show what it needs."""


class Wait(TypedDict, total=False):
    """Why a job has not started, in plain words, and what its user can do."""

    explanation: Text
    """Why it waits. The text before the first `; ` is the job's note."""
    advice: Text
    """What its user can do."""
    never_starts: bool
    """Whether waiting will not help."""
    is_held: bool
    """Whether someone must release it."""


class UnlistedTasks(TypedDict, total=False):
    """The tasks of an array that wait and are not yet jobs of their own, and what each of them asks for."""

    count: Required[Count]
    """How many tasks there are."""
    cpus: Amount
    """The CPUs that each asks for."""
    gpus: Amount
    """The GPUs that each asks for."""


class EarlierRun(TypedDict, total=False):
    """A run of a job that ended in a requeue, and what it held."""

    started: Required[Time]
    """When the run began."""
    ended: Required[Time]
    """When the run ended."""
    cpus: Amount
    """The CPUs that it held."""
    gpus: Amount
    """The GPUs that it held."""


class GpuCount(TypedDict, total=False):
    """A node's GPUs of one type. `gpu_type` is left out for those that have none."""

    gpu_type: Text
    """Their model."""
    gpus: Required[Amount]
    """How many the node has."""
    gpus_used: Amount
    """How many of those are allocated."""


class TimeSpent(TypedDict, total=False):
    """Where a process's time goes. The first four shares add up to 100, and a lock's is part of the sleep."""

    on_cpu_percent: Amount
    """The percent of its time that it ran."""
    cpu_wait_percent: Amount
    """The percent of its time that it was ready to run, and waited for a CPU."""
    disk_wait_percent: Amount
    """The percent of its time in uninterruptible sleep, which is mostly for a disk or a network file system."""
    asleep_percent: Amount
    """The percent of its time that it waited for anything else."""
    lock: Text
    """The last file whose lock it waited for."""
    lock_percent: Amount
    """The percent of its time that it waited for a file's lock."""


class Gpu(TypedDict, total=False):
    """One GPU, with the figures of the whole device. A figure that is unknown is left out."""

    id: Required[Id]
    """Unique on its node, such as its UUID."""
    index: Count
    """Its number on the node."""
    model: Text
    """The name of its model."""
    busy_percent: Amount
    """The percent of the last reading's time in which any kernel ran."""
    memory_used_bytes: Amount
    """Its memory in use, in bytes."""
    memory_bytes: Amount
    """All of its memory, in bytes."""
    power_w: Amount
    """The power that it draws, in watts."""
    idle_s: Amount
    """For how many seconds every reading has been under 5 percent busy."""
    warning: Text
    """What is wrong with it, such as heat or errors, in words."""
    is_shared: bool
    """Whether another job uses it too."""


class SourceEvent(BaseEvent, tag="source", frozen=True, kw_only=True):
    """Describes the source itself: its name, its status and the state of its link."""

    protocol: Count | None = None
    """The version of this protocol. A stream with a higher one than jobtop knows is refused."""
    name: Text | None = None
    """The source's name, if this event opens the stream and the user gave none."""
    status: Text | None = ABSENT
    """The cluster manager's own status, as any text. It is shown in the header unless all is well."""
    status_ok: bool | None = None
    """Whether `status` means that all is well. Without this field, only `started` does."""
    link: LinkState | None = None
    """The state of the link to the system, for the scopes in `scope`."""
    scope: tuple[Scope, ...] | None = None
    """What `link`, `polled_at` and `note` apply to; by default, all three. Phases go with `processes`."""
    reason: Text | None = None
    """Why the link is not up."""
    link_since: Time | None = None
    """From a relay or a recording: when a link that is not up went down."""
    simulated: bool | None = None
    """Whether the data is simulated."""
    accepts: tuple[Text, ...] | None = None
    """From a server: the requests that it takes, such as `watch` and `refresh`."""
    state_names: dict[Id, Text] | None = None
    """The system's own words for node states, such as `{"to_be_removed": "draining"}`."""
    leads_with: Figure | None = None
    """The figure that leads the Activity pane: busy `nodes`, the default, or the `allocation` of CPUs and GPUs."""
    opens_on: LogName | None = None
    """The log that the dashboard's fourth pane shows first; by default, `exchanges`."""
    words: dict[Id, Text] | None = None
    """The system's own words for `node`, `process` and `queue`, singular and in lower case: `{"process": "pod"}`."""
    routine_states: dict[Id, tuple[Text, ...]] | None = None
    """For `node` and `process`, the states of ordinary work. A move between two is not logged as a change."""
    only_user: Text | None = ABSENT
    """The user whose jobs are listed, if the source lists only one user's."""
    only_queue: Text | None = ABSENT
    """The queue whose jobs are listed, if the source lists only one queue's."""
    system: Text | None = None
    """`slurm` or `kubernetes`. It decides how jobtop writes commands and options to paste."""
    context: Text | None = ABSENT
    """The name by which the system's commands choose the cluster."""
    polled_at: Time | None = None
    """When the data in `scope` was last read, for a source that polls."""
    loaded_at: Time | None = None
    """All the events of the `load_jobs` request whose reply has this value have come."""
    attached: tuple[Id, ...] | None = None
    """The ids of the jobs in which the source has samplers."""
    note: Text | None = ABSENT
    """What the figures in `scope` leave out. It is shown until null clears it."""
    clock_warning: Text | None = None
    """From a relay or a recording: how clocks disagreed, in words."""
    partial: tuple[Scope, ...] | None = None
    """From a relay or a recording: the scopes whose first sync broke off."""
    changes: tuple[Change, ...] | None = None
    """From a relay or a recording: the changes of state from before the viewer joined."""
    usage: JobUsage | None = None
    """From a relay or a recording: one job's CPU and memory from before the viewer joined."""
    listed_at: dict[Scope, Time] | None = None
    """From a relay or a recording: by scope, when its first sync ended. This ends the relay's opening."""
    from_file: bool | None = None
    """From a relay: whether the source is a file, and so does not show the present."""
    epoch: Id | None = None
    """From a relay or a recording: the id of the relay's or recorder's run."""
    first_epochs: tuple[tuple[Id, Count], ...] | None = None
    """Where the rows of `epoch` were first numbered: pairs of an earlier epoch and the `seq` before its rows."""


class Upsert(BaseEvent, frozen=True, kw_only=True):
    """An event that creates, updates or removes the record with its id. None clears a field; ABSENT keeps it."""

    id: Id
    """Identifies the record: a node or job in its source, and a process or phase in its job."""
    removed: bool | None = None
    """If true, deletes the record; a job with its processes and phases."""


class Node(Upsert, tag="node", frozen=True, kw_only=True):
    """Creates, updates or removes a node: a machine that runs jobs."""

    state: NodeState = ABSENT
    """What the node is doing. It is required when the node is new."""
    since: Time | None = ABSENT
    """When it took that state. A new state clears it."""
    detail: Text | None = ABSENT
    """The system's own word for its state."""
    reason: Text | None = ABSENT
    """Why it is in that state."""
    groups: tuple[Text, ...] | None = ABSENT
    """The groups that it belongs to, such as partitions."""
    locked: bool | None = ABSENT
    """Whether it is locked, and so takes no new work."""
    cpus: Amount | None = ABSENT
    """How many CPUs it has."""
    cpus_used: Amount | None = ABSENT
    """How many of its CPUs are allocated or in use."""
    gpus: Amount | None = ABSENT
    """How many GPUs it has."""
    gpus_used: Amount | None = ABSENT
    """How many of its GPUs are allocated or in use."""
    memory_bytes: Amount | None = ABSENT
    """All of its memory, in bytes."""
    memory_used_bytes: Amount | None = ABSENT
    """Its memory that is allocated or in use, in bytes."""
    labels: Labels | None = ABSENT
    """The source's own fields, as names to text. They add up name by name; `"*": null` removes the others."""
    gpu_devices: tuple[Gpu, ...] | None = ABSENT
    """Its GPUs that no job holds. A new list replaces the old one."""
    gpu_type: Text | None = ABSENT
    """The model of its GPUs, or several joined by commas."""
    gpus_by_type: tuple[GpuCount, ...] | None = ABSENT
    """For a node with several types of GPU, the counts of each."""
    schedulable: bool | None = ABSENT
    """False if it takes no new work though its state is `free` or `busy`."""
    closed_groups: tuple[Text, ...] | None = ABSENT
    """Those of its `groups` through which it takes no new work."""
    seen_changed: Time | None = ABSENT
    """From a relay or a recording: when its state was last seen to change. It is used in place of `since`."""


class Job(Upsert, tag="job", frozen=True, kw_only=True):
    """Creates, updates or removes a job."""

    name: Text | None = ABSENT
    """The job's name."""
    user: Text | None = ABSENT
    """The user who owns it."""
    queue: Text | None = ABSENT
    """The queue that it is in, such as a partition or a namespace."""
    kind: Literal["job", "service", "reservation"] | None = ABSENT
    """What it is; by default a `job`. A `service` or a `reservation` is not expected to keep busy."""
    state: JobState | None = ABSENT
    """Its state. `completed`, `failed`, `cancelled` and `unknown` mean that it has finished."""
    detail: Text | None = ABSENT
    """The system's own word for its state."""
    reason: Text | None = ABSENT
    """Why it is in that state, as the system puts it."""
    parent: Id | None = ABSENT
    """The id of the array or other job that it is part of. Totals count the parts, and not the parent."""
    aliases: tuple[Id, ...] | None = ABSENT
    """Other ids by which processes, phases and exchanges may name it."""
    nodes: tuple[Id, ...] | None = ABSENT
    """The ids of the nodes that it runs on."""
    cpus: Amount | None = ABSENT
    """The CPUs that it holds, or asks for if it has not started."""
    gpus: Amount | None = ABSENT
    """The GPUs that it holds, or asks for if it has not started. It may be a fraction."""
    memory_limit_bytes: Amount | None = ABSENT
    """The most memory that it may use over all of its nodes, in bytes."""
    time_limit_s: Amount | None = ABSENT
    """The longest that it may run, in seconds."""
    submitted: Time | None = ABSENT
    """When it was submitted."""
    expected_start: Time | None = ABSENT
    """When the scheduler expects it to start."""
    started: Time | None = ABSENT
    """When it started to run."""
    ended: Time | None = ABSENT
    """When it ended."""
    exit: Text | None = ABSENT
    """Its exit status, as text."""
    work_total: Amount | None = ABSENT
    """How many items of work it has in all."""
    work_done: Amount | None = ABSENT
    """How many items of work it has done."""
    work_error: Amount | None = ABSENT
    """How many items of work have failed."""
    log_files: tuple[Text, ...] | None = ABSENT
    """The paths of its logs."""
    cpus_pending: Amount | None = ABSENT
    """The CPUs that a running job still waits for."""
    gpus_pending: Amount | None = ABSENT
    """The GPUs that a running job still waits for."""
    completing_since: Time | None = ABSENT
    """When a running job began to be cleaned up. It shows as completing, and its time stops there."""
    run_exchange: Id | None = ABSENT
    """The id of the exchange that is the job's own run, which is never found stuck."""
    reporter: Id | None = ABSENT
    """Where several ranks each report the job's state, the id of the process that sends this event."""
    labels: Labels | None = ABSENT
    """The source's own fields, as names to text. They add up name by name; `"*": null` removes the others."""
    memory_request_bytes: Amount | None = ABSENT
    """The memory that it asked for over all of its nodes, in bytes."""
    restarts: Count | None = ABSENT
    """How often it was requeued."""
    cause: Text | None = ABSENT
    """Its last failure, in words that are the same for all that failed alike, such as `OOMKilled` or `exit 1`."""
    node_failed: bool | None = ABSENT
    """Whether it ended or was requeued because its node was lost. Without it, jobtop compares the times."""
    account: Text | None = ABSENT
    """The account that it is charged to."""
    work_dir: Text | None = ABSENT
    """The path of its working folder."""
    script: Text | None = ABSENT
    """The path of its script."""
    exceeded: Literal["time", "memory"] | None = ABSENT
    """The limit at which it was killed."""
    last_error: Text | None = ABSENT
    """The line of its log that says why it failed, or empty if none does. Without it, a viewer reads the log."""
    used: ResourcesUsed | None = ABSENT
    """What a finished job used over its last run. A new object replaces the old one."""
    wait: Wait | None = ABSENT
    """Why it has yet to start, or some tasks of its array have. A new object replaces the old one."""
    gpu_type: Text | None = ABSENT
    """The type of GPU that it holds or asks for."""
    unlisted_tasks: UnlistedTasks | None = ABSENT
    """For an array, the waiting tasks that are not yet jobs of their own."""
    earlier_runs: tuple[EarlierRun, ...] | None = ABSENT
    """Its runs that ended in a requeue."""
    seen_changed: Time | None = ABSENT
    """From a relay or a recording: when its state was last seen to change."""
    seen_finished: Time | None = ABSENT
    """From a relay or a recording: when it was first seen finished. Without `ended`, its time stops there."""
    seen_progress: Time | None = ABSENT
    """From a relay or a recording: when `work_done` last changed."""


class Process(Upsert, tag="process", frozen=True, kw_only=True):
    """Creates, updates or removes a process of a job."""

    job: Id
    """The id of its job, or an alias of that."""
    name: Text | None = ABSENT
    """The process's name."""
    role: Literal["driver", "worker", "step"] | None = ABSENT
    """What it is to its job: the `driver` that hands out work, a `worker`, or a `step` that groups processes."""
    rank: Count | None = ABSENT
    """Its number among the job's parallel processes. Ranks are compared among those of one `parent`."""
    node: Id | None = ABSENT
    """The id of the node that it runs on."""
    pid: Count | None = ABSENT
    """Its process id on that node."""
    pids: tuple[Count, ...] | None = ABSENT
    """All of its process ids, for a group such as a step."""
    state: Text | None = ABSENT
    """Its state, as any text. It is `run_ended` that says that a process has finished."""
    reason: Text | None = ABSENT
    """Why it is in that state."""
    exit: Text | None = ABSENT
    """Its exit status, as text. Any but `0` is a failure, unless `failed` says otherwise."""
    stale: bool | None = ABSENT
    """Whether it has stopped reporting, so that its figures are old."""
    scheduler_state: Text | None = ABSENT
    """Its state as the scheduler has it."""
    scheduler_reason: Text | None = ABSENT
    """The scheduler's reason for that state."""
    init_started: Time | None = ABSENT
    """When it began to initialize."""
    init_ended: Time | None = ABSENT
    """When it finished initializing."""
    run_started: Time | None = ABSENT
    """When it began to run."""
    run_ended: Time | None = ABSENT
    """When it finished."""
    gc_s: Amount | None = ABSENT
    """The time that it has spent collecting garbage, in seconds."""
    cpu_percent: Amount | None = ABSENT
    """Its use of CPU, in percent: 100 for each core in full use."""
    threads: Amount | None = ABSENT
    """How many threads it has."""
    page_ins: Amount | None = ABSENT
    """How many major page faults it has had."""
    rss_bytes: Amount | None = ABSENT
    """Its resident memory, in bytes."""
    rss_max_bytes: Amount | None = ABSENT
    """The peak of its resident memory, in bytes."""
    swap_bytes: Amount | None = ABSENT
    """Its memory that is swapped out, in bytes."""
    swap_max_bytes: Amount | None = ABSENT
    """The peak of its memory that was swapped out, in bytes."""
    read_bytes: Amount | None = ABSENT
    """The bytes that it has read from storage."""
    written_bytes: Amount | None = ABSENT
    """The bytes that it has written to storage."""
    work_done: Amount | None = ABSENT
    """How many items of work it has done."""
    work_error: Amount | None = ABSENT
    """How many of its items of work have failed."""
    work_retry: Amount | None = ABSENT
    """How many of its items of work were tried again."""
    work_preempt: Amount | None = ABSENT
    """How many of its items of work were preempted."""
    work_avg_s: Amount | None = ABSENT
    """The mean time of an item of work, in seconds."""
    work_min_s: Amount | None = ABSENT
    """The shortest time of an item of work, in seconds."""
    work_max_s: Amount | None = ABSENT
    """The longest time of an item of work, in seconds."""
    log_dir: Text | None = ABSENT
    """The path of the folder of its logs."""
    log_files: tuple[Text, ...] | None = ABSENT
    """The paths of its logs."""
    debug_url: Text | None = ABSENT
    """Where a debugger or console can connect to it."""
    rss_includes_cache: bool | None = ABSENT
    """Whether `rss_bytes` counts file cache, so that no finding about memory may rest on it."""
    labels: Labels | None = ABSENT
    """The source's own fields, as names to text. They add up name by name; `"*": null` removes the others."""
    cpus: Amount | None = ABSENT
    """The CPUs that it asked for."""
    cpus_limit: Amount | None = ABSENT
    """The most CPUs that it may use."""
    memory_request_bytes: Amount | None = ABSENT
    """The memory that it asked for, in bytes."""
    memory_limit_bytes: Amount | None = ABSENT
    """The most memory that it may use, in bytes."""
    spilled_bytes: Amount | None = ABSENT
    """The data that it has moved to disk for lack of memory, in bytes."""
    restarts: Count | None = ABSENT
    """How often it was started again."""
    restarted: Time | None = ABSENT
    """When it was last started again."""
    restarting: bool | None = ABSENT
    """Whether it has failed, and is waiting to be started again."""
    failed: bool | None = ABSENT
    """Whether it has failed. Without this field, an `exit` other than `0` or the `state` `failed` says so."""
    cause: Text | None = ABSENT
    """Its last failure, in words that are the same for all that failed alike, such as `OOMKilled` or `exit 1`."""
    node_failed: bool | None = ABSENT
    """Whether it ended because its node was lost. Without it, jobtop compares the times."""
    parent: Id | None = ABSENT
    """The id of the step or process that it runs under."""
    idle_s: Amount | None = ABSENT
    """For how many seconds it and its descendants have used no CPU."""
    time_spent: TimeSpent | None = ABSENT
    """Where its time goes. A new object replaces the old one."""
    gpu_percent: Amount | None = ABSENT
    """Its use of GPUs, in percent: 100 for each GPU in full use."""
    gpu_memory_bytes: Amount | None = ABSENT
    """Its own memory on GPUs, in bytes."""
    gpu_idle_s: Amount | None = ABSENT
    """For how many seconds a step has used no GPU."""
    gpu_devices: tuple[Gpu, ...] | None = ABSENT
    """GPUs that its job holds on its node. One that several processes list counts once."""
    seen_progress: Time | None = ABSENT
    """From a relay or a recording: when `work_done` last changed."""


class Phase(Upsert, tag="phase", frozen=True, kw_only=True):
    """Creates, updates or removes a phase: a span of time in a job or process, with its use of resources."""

    job: Id
    """The id of its job, or an alias of that."""
    process: Id | None = ABSENT
    """The id of its process, which is part of its identity. Without one, it is a phase of the whole job."""
    name: Text | None = ABSENT
    """The phase's name."""
    started: Time | None = ABSENT
    """When it began."""
    duration_s: Amount | None = ABSENT
    """How long it lasted, in seconds."""
    cpu_percent: Amount | None = ABSENT
    """Its mean use of CPU, in percent: 100 for each core in full use."""
    rss_bytes: Amount | None = ABSENT
    """The peak of its resident memory, in bytes."""
    memory_percent: Amount | None = ABSENT
    """Its use of memory, in percent."""
    threads: Amount | None = ABSENT
    """How many threads it had."""
    power_w: Amount | None = ABSENT
    """The power that it drew, in watts."""
    disk_bytes_per_s: Amount | None = ABSENT
    """Its reading and writing of disks, in bytes a second."""
    download_bytes_per_s: Amount | None = ABSENT
    """What it received from the network, in bytes a second."""
    upload_bytes_per_s: Amount | None = ABSENT
    """What it sent to the network, in bytes a second."""
    ref_node: Text | None = ABSENT
    """The machine that it was measured on."""
    ref_cores: Amount | None = ABSENT
    """How many cores that machine has."""
    ref_mhz: Amount | None = ABSENT
    """The clock speed of that machine, in MHz."""
    metrics: dict[Text, int | float | None] | None = ABSENT
    """Any other figures, as names to numbers."""
    detected: bool | None = ABSENT
    """Whether it was inferred from resource use, and so is not compared between processes."""


@final
class Exchange(BaseEvent, tag="exchange", frozen=True, kw_only=True):
    """Starts or ends a timed operation, such as a request, or reports a whole one."""

    id: Id | None = None
    """Pairs a start with its end. A whole exchange needs none."""
    life: Life | None = None
    """`start` opens it, and the others close it. The default, `end`, is a whole exchange if none is open."""
    name: Text | None = None
    """What kind of operation it is. Latency is grouped by this, and slow rules match it."""
    direction: Literal["send", "receive", "reply"] | None = None
    """Which way its message went."""
    job: Id | None = None
    """The id of its job, or an alias of that."""
    process: Id | None = None
    """The id of its process."""
    node: Id | None = None
    """The id of its node."""
    elapsed_s: Number | None = None
    """How long it took, in seconds; by default, from the `ts` of its start to that of its end."""
    slow_after_s: Number | None = None
    """It is slow after this many seconds, unless the user has set a threshold; by default, 10."""
    warning: Text | None = None
    """What was wrong with it, in words."""
    details: Text | None = None
    """Any other text about it."""
    labels: Labels | None = None
    """The source's own fields, as names to text. It has those of its start and its end, and the end's values win."""
    amends: bool | None = None
    """If true on a second `start` with the same `ts`, replaces `warning` and `details`, and adds labels."""
    epoch: Id | None = None
    """From a relay or a recording: the id of the run within which `seq` counts."""
    seq: SeqNumber | None = None
    """From a relay or a recording: its row's number. A viewer drops repeats, and shows a jump as a loss."""
    row_started: Annotated[float, Meta(extra={"kind": "time"})] | None = None
    """From a relay or a recording: the start of a row that is sent again, in epoch seconds."""


class Sync(BaseEvent, tag="sync", frozen=True, kw_only=True):
    """Begins or ends a full listing. Whatever is not listed in between is gone."""

    stage: Literal["begin", "end"]
    """At `end`, unlisted nodes and unfinished processes are removed, and unlisted unfinished jobs become `unknown`."""
    scope: tuple[Scope, ...] | None = None
    """What is listed; by default, all three. Phases go with `processes`."""


class Tick(BaseEvent, tag="tick", frozen=True, kw_only=True):
    """Gives the time when there is nothing else to send, or corrects the clock."""

    step_s: Annotated[float, Meta(ge=-MAX_EPOCH_S, le=MAX_EPOCH_S)] | None = None
    """How many seconds the source's own clock stepped, or 0. With this field, the clock is set to `at`."""


ActivitySums = tuple[float, float, float, float, float, float, float]
"""The fields of `activity.Utilization`, in order."""


class History(BaseEvent, tag="history", frozen=True, kw_only=True):
    """Gives a relay's viewer what records cannot: peaks, past activity, and which exchanges are open."""

    epoch: Id
    """The id of the relay's run. All parts of a rotated recording have the same one."""
    continues: Id | None = None
    """In a recording that a restarted relay went on with, the `epoch` of that recording's first part."""
    first_relays: tuple[Id, ...] = ()
    """The runs of the relay that is nearest to the source, its present one last; by default, `epoch`."""
    peaks: dict[Id, Count] = {}
    """The highest counts of this source's nodes, by state and `total`."""
    combined_peaks: dict[Id, Count] = {}
    """The highest counts of the nodes of all the relay's sources together, by state and `total`."""
    activity: ActivitySums | None = None
    """Sums since the start: busy and free node-seconds, used and total CPU- and GPU-seconds, and seconds unseen."""
    activity_by_second: tuple[ActivitySums, ...] = ()
    """The sums of `activity` at each of the last 901 whole seconds, oldest first."""
    open_seqs: tuple[SeqNumber, ...] = ()
    """The `seq` of each open exchange. Any other that a viewer has open is lost, unless it is sent again."""
    evicted: dict[Id, Count] = {}
    """How many things of each kind were evicted to stay within the limits."""
    resends_changes: bool = False
    """Whether the relay's changes follow. If its run is known, they replace the viewer's."""
    activity_covered_s: Number | None = None
    """For how many seconds the nodes have been seen."""
    activity_by_minute: tuple[ActivitySums, ...] = ()
    """The sums of `activity` at each of the last 2,881 whole minutes, oldest first."""
    activity_by_hour: tuple[ActivitySums, ...] = ()
    """The sums of `activity` at each of the last 841 whole hours, oldest first."""
    dropped_failures: tuple[tuple[Time, Count, Count], ...] = ()
    """For changes no longer kept: a minute's start, its failed nodes, and its failed jobs and processes."""


class Recording(BaseEvent, tag="recording", frozen=True, kw_only=True):
    """Marks the beginning or end of a recording, or the point at which its source first gave a time."""

    stage: Literal["begin", "clock", "end"]
    """`begin` at its start, `end` at a clean end, and `clock` just before the source's first `ts`."""
    stopped: bool | None = None
    """Whether the source's clock was not running, as with a file."""
    filter: Text | None = None
    """At an incident's end: the filter that was on screen."""
    moment: Time | None = None
    """At an incident's end: the time that was on screen."""
    job: Id | None = None
    """At an incident's end: the id of the job that was open."""
    job_source: Id | None = None
    """At an incident's end: the source of that job."""
    view: Text | None = None
    """At an incident's end: the view of the focused pane."""


Event = SourceEvent | Node | Job | Process | Phase | Exchange | Sync | Tick | History | Recording
EVENT_TYPES: dict[str, type[Event]] = {kind.__struct_config__.tag: kind for kind in get_args(Event)}
