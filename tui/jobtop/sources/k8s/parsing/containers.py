"""What a pod's containers say of it: how it last crashed, when it restarted, and which logs it has."""

from functools import lru_cache
from typing import NamedTuple

from jobtop.joblogs.error_line import last_error_line, safe_line
from jobtop.sources.k8s.parsing.common import latest_time, to_epoch_s
from jobtop.sources.k8s.parsing.pod_schema import ContainerStatus, PodObject, PodStatus

_VAGUE_REASONS = (None, "Error", "Completed", "Unknown")
_DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"


class Crash(NamedTuple):
    """A run of a container that ended when it should not have. Times are in epoch seconds."""

    container: str
    is_only_container: bool
    exit_code: int
    reason: str | None
    message: str | None
    """The line of its termination message that best says why."""
    started: float | None
    ended: float | None
    is_final: bool
    """The container will not run again, so the pod has failed even if its other containers still run."""
    awaits_restart: bool
    is_backing_off: bool

    @property
    def cause(self) -> str:
        """Such as `OOMKilled` or `exit 1`."""
        return f"exit {self.exit_code}" if self.reason in _VAGUE_REASONS else str(self.reason)

    @property
    def description(self) -> str:
        """The cause, and which container it was if there are several."""
        return self.cause if self.is_only_container else f"{self.cause} in {self.container}"


class ContainerLog(NamedTuple):
    """The log of one run of a container."""

    container: str
    run: int
    """Which run of the container it is, from 0."""
    is_previous: bool = False
    is_growing: bool = False

    @property
    def name(self) -> str:
        """What `log_files` calls it."""
        return f"{self.container} (previous)" if self.is_previous else self.container


def find_crash(pod: PodObject) -> Crash | None:
    """Return the crash that says most about a pod: one that has lasting effect, or else the latest."""
    status = pod.status
    containers = (*status.container_statuses, *status.init_container_statuses)
    crashes = [crash for each in containers if (crash := _crash_of(each, pod))]
    if final := [crash for crash in crashes if crash.is_final]:
        return final[0]
    return max(crashes, key=lambda crash: (crash.awaits_restart, crash.ended or 0), default=None)


def _crash_of(container: ContainerStatus, pod: PodObject) -> Crash | None:
    state, last_run = container.state, container.last_state.terminated
    run = state.terminated if state.terminated and state.terminated.exit_code else last_run
    if run is None:
        return None
    own_policy = next((each.restart_policy for each in pod.spec.init_containers if each.name == container.name), None)
    # A sidecar is killed once the pod's own containers are done.
    has_exited = state.terminated is run and own_policy != "Always"
    is_finished = pod.status.is_finished
    is_backing_off = state.waiting is not None and state.waiting.reason == "CrashLoopBackOff"
    is_final = has_exited and (is_finished or pod.spec.restart_policy == "Never")
    return Crash(
        container=container.name,
        is_only_container=len(pod.spec.containers) + len(pod.spec.init_containers) <= 1,
        exit_code=run.exit_code,
        reason=run.reason,
        message=run.message and _error_line(run.message),
        started=to_epoch_s(run.started_at),
        ended=to_epoch_s(run.finished_at),
        is_final=is_final,
        awaits_restart=not (is_final or is_finished) and (is_backing_off or has_exited),
        is_backing_off=is_backing_off,
    )


@lru_cache(maxsize=256)
def _error_line(message: str) -> str | None:
    """Return the last line of a termination message that looks like an error, or else its last line."""
    rows = message.strip().splitlines()
    return (last_error_line(rows) or safe_line(rows[-1])) if rows else None


def last_restart(status: PodStatus) -> float | None:
    """Return when a container was last started again."""
    restarted = (each for each in status.all_containers if each.restart_count)
    runs = [each.state.running or each.state.terminated or each.last_state.terminated for each in restarted]
    return latest_time(*(run.started_at or run.finished_at for run in runs if run))


def list_logs(pod: PodObject, crash: Crash | None) -> tuple[ContainerLog, ...]:
    """Return the logs that the kubelet has of a pod. The first is of what crashed, or else of what runs."""
    status = pod.status
    crashed = crash.container if crash and (crash.is_final or crash.awaits_restart) else None
    # The kubelet lists containers by name, but a pod's main one is the first in its spec.
    main = pod.metadata.annotations.get(_DEFAULT_CONTAINER) or next((each.name for each in pod.spec.containers), None)
    containers = sorted(
        (*status.container_statuses, *status.init_container_statuses),
        key=lambda each: (each.name != crashed, each.name != main, each.state.running is None),
    )
    logs = []
    for each in containers:
        current = ContainerLog(each.name, each.restart_count, is_growing=each.state.running is not None)
        previous = ContainerLog(each.name, each.restart_count - 1, is_previous=True)
        if each.state.running or each.state.terminated:
            logs += [current, previous] if each.last_state.terminated else [current]
        elif each.last_state.terminated:
            # Between two runs the kubelet gives the last for both. Both stay listed, as someone may be reading either.
            logs += [previous._replace(run=current.run), current]
    return _shared(tuple(logs))


@lru_cache(maxsize=1024)
def _shared(logs: tuple[ContainerLog, ...]) -> tuple[ContainerLog, ...]:
    """Return one copy for all the pods that have the same logs."""
    return logs
