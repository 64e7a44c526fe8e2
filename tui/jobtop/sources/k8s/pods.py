"""A pod, boiled down to what is shown of it."""

from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from sys import intern
from typing import NamedTuple

from msgspec import Struct, convert, field

from jobtop.sources.k8s.objects import Condition, Explained, Metadata, Shape, seconds
from jobtop.sources.k8s.resources import DRA, Resources, count_resources, parse_amounts

DELETED = "Deleted"
"""The state of a pod that was deleted before it could end by itself."""
_ORDINARY_WAITS = (None, "ContainerCreating", "PodInitializing")
_INDEX_LABELS = ("batch.kubernetes.io/job-completion-index", "apps.kubernetes.io/pod-index")
_GPU_ANNOTATIONS = ("gpu-fraction", "gpu-memory")
"""How a pod asks the KAI scheduler for part of a GPU. Another pod reserves the whole one."""


class _Needs(Shape, frozen=True):
    requests: dict[str, str] = field(default_factory=dict)


class _Container(Shape, frozen=True):
    name: str = ""
    resources: _Needs = _Needs()
    restart_policy: str | None = None


class _Spec(Shape, frozen=True):
    node_name: str | None = None
    restart_policy: str = "Always"
    containers: tuple[_Container, ...] = ()
    init_containers: tuple[_Container, ...] = ()
    overhead: dict[str, str] = field(default_factory=dict)
    resources: _Needs = _Needs()
    resource_claims: tuple[Shape, ...] = ()


class _Run(Explained, frozen=True):
    started_at: datetime | None = None
    finished_at: datetime | None = None
    exit_code: int = 0


class _State(Shape, frozen=True):
    waiting: Explained | None = None
    running: _Run | None = None
    terminated: _Run | None = None


class _Granted(Shape, frozen=True):
    """What the kubelet has given a container or a pod, which differs from its requests during a resize."""

    resources: _Needs | None = None
    allocated_resources: dict[str, str] = field(default_factory=dict)


class _ContainerStatus(_Granted, frozen=True):
    name: str = ""
    state: _State = _State()
    last_state: _State = _State()
    restart_count: int = 0


class _Status(_Granted, frozen=True):
    reason: str | None = None
    message: str | None = None
    phase: str = "Pending"
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[_ContainerStatus, ...] = ()
    init_container_statuses: tuple[_ContainerStatus, ...] = ()
    resize: str | None = None
    """Up to 1.32. Later versions have the condition PodResizePending."""
    extended_resource_claim_status: Shape | None = None


class _Pod(Shape, frozen=True):
    metadata: Metadata
    spec: _Spec = _Spec()
    status: _Status = _Status()


class Owner(NamedTuple):
    namespace: str
    name: str
    kind: str
    group: str = ""
    """The API group, which tells Volcano's Job from the Job of `batch`."""

    @property
    def is_batch_job(self) -> bool:
        return (self.kind, self.group) == ("Job", "batch")


class Pod(Struct, frozen=True, gc=False):
    uid: str
    name: str
    owner: Owner
    owner_uid: str
    is_service: bool
    is_daemon: bool
    """Such a pod is on every node, and makes none busy."""
    index: int | None
    node: str | None
    requests: Resources
    caveats: tuple[str, ...]
    """Of its GPU count."""
    phase: str
    state: str
    """The phase, or a more telling word."""
    reason: str | None
    disruption: str | None
    """Why it is being deleted, if by preemption, a drain or the like."""
    exit: str | None
    restarts: int
    created: float | None
    scheduled: float | None
    """None too for a pod that was made for its node."""
    started: float | None
    """When its containers last started."""
    ended: float | None
    deleted: float | None
    """When it was deleted, or is due to be."""

    @property
    def is_finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")


def read_pod(raw: object) -> Pod:
    pod = convert(raw, _Pod)
    metadata, spec, status = pod.metadata, pod.spec, pod.status
    is_finished = status.phase in ("Succeeded", "Failed")
    containers = (*status.init_container_statuses, *status.container_statuses)
    conditions = {condition.type: condition for condition in status.conditions}
    scheduling = conditions.get("PodScheduled")
    is_scheduled = scheduling is not None and scheduling.status == "True"
    state, reason = _describe(pod, None if is_scheduled else scheduling, conditions.get("Ready"))
    runs = [run for each in status.container_statuses if (run := each.state.running or each.state.terminated)]
    index = next((found for key in _INDEX_LABELS if (found := metadata.labels.get(key))), "")
    controller = metadata.controller
    disruption = conditions.get("DisruptionTarget")
    requests, caveats = count_resources(tuple(_requests(spec, status, conditions.get("PodResizePending")).items()))
    caveats += tuple(name for name in _GPU_ANNOTATIONS if name in metadata.annotations)
    if spec.resource_claims or status.extended_resource_claim_status is not None:
        caveats += (DRA,)
    return Pod(
        metadata.uid,
        metadata.name,
        _owner(metadata),
        intern(controller.uid) if controller else "",
        spec.restart_policy == "Always",
        controller is not None and controller.kind in ("DaemonSet", "Node"),
        int(index) if index.isdecimal() and len(index) < 10 else None,
        intern(spec.node_name) if spec.node_name else None,
        requests,
        () if is_finished else caveats,
        intern(status.phase),
        intern("Terminating" if metadata.deletion_timestamp and not is_finished else state),
        reason,
        disruption.why if disruption and disruption.status == "True" else None,
        _exit(status, is_finished),
        sum(each.restart_count for each in containers),
        seconds(metadata.creation_timestamp),
        seconds(scheduling.last_transition_time) if scheduling and is_scheduled else None,
        None if status.phase == "Pending" else _latest(*(run.started_at for run in runs)),
        _end(pod) if is_finished else None,
        seconds(metadata.deletion_timestamp),
    )


def _owner(metadata: Metadata) -> Owner:
    controller = metadata.controller
    if controller is None or controller.kind == "Node":
        return Owner(intern(metadata.namespace), metadata.name, "Pod")
    name, kind = controller.name, controller.kind
    suffix = f"-{metadata.labels.get('pod-template-hash')}"
    if kind == "ReplicaSet" and name.endswith(suffix):
        # A Deployment makes a new ReplicaSet at each rollout, and it is the Deployment that people know.
        name, kind = name.removesuffix(suffix), "Deployment"
    group = controller.api_version.rpartition("/")[0]
    return Owner(intern(metadata.namespace), intern(name), intern(kind), intern(group))


def _requests(spec: _Spec, status: _Status, pending_resize: Condition | None) -> dict[str, Decimal]:
    """Return what the scheduler sets aside for a pod, each resource name on its own."""
    is_infeasible = (pending_resize.reason if pending_resize else status.resize) == "Infeasible"
    granted = {each.name: each for each in (*status.init_container_statuses, *status.container_statuses)}

    def held(needs: _Needs, grant: _Granted | None) -> dict[str, Decimal]:
        if grant is None or grant.resources is None:
            return parse_amounts(needs.requests)
        # A resize holds the larger of the old and the new size, unless it can never be made.
        given = _larger(parse_amounts(grant.resources.requests), parse_amounts(grant.allocated_resources))
        return given if is_infeasible else _larger(given, parse_amounts(needs.requests))

    steady: dict[str, Decimal] = {}
    peak: dict[str, Decimal] = {}
    # Init containers run one at a time, beside the sidecars that came before them.
    for container in spec.init_containers:
        if container.restart_policy == "Always":
            steady = _sum(steady, held(container.resources, granted.get(container.name)))
        else:
            peak = _larger(peak, _sum(steady, held(container.resources, None)))
    for container in spec.containers:
        steady = _sum(steady, held(container.resources, granted.get(container.name)))
    needed = _larger(steady, peak)
    if spec.resources.requests:
        needed |= held(spec.resources, status)
    return _sum(needed, parse_amounts(spec.overhead))


def _sum(first: dict[str, Decimal], second: Mapping[str, Decimal]) -> dict[str, Decimal]:
    return first | {name: amount + first.get(name, 0) for name, amount in second.items()}


def _larger(first: dict[str, Decimal], second: Mapping[str, Decimal]) -> dict[str, Decimal]:
    return first | {name: amount for name, amount in second.items() if amount >= first.get(name, 0)}


def _describe(pod: _Pod, unscheduled: Condition | None, ready: Condition | None) -> tuple[str, str | None]:
    """Return the pod's state, and what is wrong or awaited."""
    status = pod.status
    states = [each.state for each in (*status.init_container_statuses, *status.container_statuses)]
    if status.phase == "Succeeded":
        return "Succeeded", None
    if status.reason:
        return status.reason, Explained(status.reason, status.message).why
    if status.phase == "Failed":
        failure = _failure(status)
        return (failure.reason or "Failed", failure.why) if failure else ("Failed", status.message)
    if unscheduled and not pod.spec.node_name:
        return unscheduled.reason or status.phase, unscheduled.why
    if waits := [state.waiting for state in states if state.waiting]:
        wait = min(waits, key=lambda wait: wait.reason in _ORDINARY_WAITS)
        return wait.reason or status.phase, wait.why
    if status.phase == "Running" and ready and ready.status != "True":
        return "NotReady", ready.why or "NotReady"
    return status.phase, None


def _failure(status: _Status) -> _Run | None:
    """Return how the first container to have failed last ended, with the pod's own before its sidecars."""
    for container in (*status.container_statuses, *status.init_container_statuses):
        if (run := container.state.terminated or container.last_state.terminated) and run.exit_code:
            return run
    return None


def _exit(status: _Status, is_finished: bool) -> str | None:
    if status.phase == "Succeeded":
        return "0"
    if (failure := _failure(status)) is None:
        return None
    cause = f" ({failure.reason})" if failure.reason not in (None, "Error") else ""
    return f"{'' if is_finished else 'last '}{failure.exit_code}{cause}"


def _end(pod: _Pod) -> float | None:
    status = pod.status
    ends = [each.state.terminated for each in (*status.init_container_statuses, *status.container_statuses)]
    # An evicted pod may have no container to say when.
    return _latest(*(run.finished_at for run in ends if run)) or _latest(
        pod.metadata.creation_timestamp, *(condition.last_transition_time for condition in status.conditions)
    )


def _latest(*moments: datetime | None) -> float | None:
    return max(filter(None, map(seconds, moments)), default=None)
