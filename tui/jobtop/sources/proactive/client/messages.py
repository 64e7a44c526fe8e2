"""What ProActive sends. Only the fields declared here survive decoding, and job variables are not among them."""

from typing import Any, NamedTuple

from msgspec import Struct, ValidationError, convert

from jobtop.protocol.events import replace
from jobtop.protocol.framing import Unreadable, parse_line


class Identity(Struct, rename="camel"):
    """The id and name of a job or a task."""

    id: int
    readable_name: str | None = None


class JobInfo(Struct, rename="camel"):
    """A job's status, times and task counters. Times are in epoch milliseconds."""

    job_id: Identity
    status: str
    owner: str | None = None
    """As the websocket calls it; REST says `jobOwner`."""
    job_owner: str | None = None
    submitted_time: int | None = None
    start_time: int | None = None
    finished_time: int | None = None
    total_number_of_tasks: int | None = None
    number_of_finished_tasks: int | None = None
    number_of_failed_tasks: int = 0
    number_of_faulty_tasks: int = 0
    number_of_in_error_tasks: int = 0
    start_at: int | None = None

    @property
    def user(self) -> str | None:
        return self.owner or self.job_owner


class TaskInfo(Struct, rename="camel"):
    """A task's status, times and host. Times are in epoch milliseconds."""

    job_id: Identity
    task_id: Identity
    task_status: str
    scheduled_time: int | None = None
    start_time: int | None = None
    finished_time: int | None = None
    in_error_time: int | None = None
    execution_host_name: str | None = None
    progress: int | None = None


class ListedJob(Struct, rename="camel"):
    job_info: JobInfo
    owner: str | None = None
    job_owner: str | None = None

    @property
    def info(self) -> JobInfo:
        """Its `job_info`, with the owner, which may be given only here."""
        return replace(self.job_info, owner=self.job_info.user or self.owner or self.job_owner)


class JobsPage(Struct):
    """One page of the list of jobs. `size` counts the jobs on all pages."""

    size: int
    map: dict[str, list[ListedJob]]


class ListedTask(Struct, rename="camel"):
    task_info: TaskInfo


class TasksPage(Struct, rename={"tasks": "list"}):
    """One page of a job's tasks. `size` counts the tasks on all pages."""

    size: int
    tasks: list[ListedTask]


class SchedulerNotification(NamedTuple):
    """One message from the scheduler's websocket."""

    action: str
    event: str
    subject: JobInfo | TaskInfo | None = None


def to_epoch_s(epoch_ms: int | None) -> float | None:
    """Convert one of ProActive's times to epoch seconds. One that is not set is -1 or 0, and gives None."""
    return epoch_ms / 1000 if epoch_ms is not None and epoch_ms > 0 else None


def parse_notification(frame: bytes) -> SchedulerNotification | Unreadable | None:
    """Parse one websocket frame. The server's heartbeat gives None, and an error object has the action ERROR."""
    if frame.strip() in (b"X", b""):
        return None
    match parse_line(frame):
        case [{"action": str(action), **rest}]:
            try:
                return SchedulerNotification(
                    action, str(rest.get("schedulerEvent")), _parse_subject(action, rest.get("data"))
                )
            except ValidationError as error:
                return Unreadable(f"{action[:40]}: {error}")
        case [{"httpErrorCode": status}]:
            return SchedulerNotification("ERROR", str(status)[:3])
    return Unreadable("expected one of the scheduler's notifications")


def _parse_subject(action: str, data: Any) -> JobInfo | TaskInfo | None:
    if action in ("JOB_SUBMITTED", "JOB_FULL_DATA_UPDATED"):
        return convert(data, ListedJob, strict=False).info
    if action == "JOB_STATE_UPDATED":
        return convert(data, JobInfo, strict=False)
    return convert(data, TaskInfo, strict=False) if action == "TASK_STATE_UPDATED" else None


class NodeEntry(Struct, rename="camel"):
    """The latest change to one of the resource manager's nodes."""

    node_url: str
    event_type: str | None = None
    node_state: str | None = None
    time_stamp: int | None = None
    """The time of its last change of state."""
    node_source: str | None = None
    host_name: str | None = None
    locked: bool | None = None
    node_locker: str | None = None
    usage_info: dict[str, Any] | None = None

    def usage(self, key: str) -> str | None:
        """Return a fact about the job that uses the node.

        A free node gives None, though it may carry its last job's.
        """
        value = (self.usage_info or {}).get(key) if self.node_state in ("BUSY", "TO_BE_REMOVED") else None
        return None if value in (None, "") else str(value)


class NodesPage(Struct, rename="camel"):
    """One page of the resource manager's numbered changes."""

    latest_counter: int
    nodes_events: list[NodeEntry] | None = None
    node_source: list[Any] | None = None
