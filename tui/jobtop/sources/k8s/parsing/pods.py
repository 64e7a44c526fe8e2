"""Parses a pod: its owner, state, times and resource requests."""

from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from sys import intern
from typing import NamedTuple

from msgspec import Struct, convert, field

from jobtop.protocol.events import replace
from jobtop.sources.k8s.parsing.common import ApiStruct, Condition, LabelPairs, Metadata, ReasonAndMessage, to_epoch_s
from jobtop.sources.k8s.parsing.resources import DRA, Resources, count_resources, parse_amounts

DELETED = "Deleted"
"""The state of a pod that was deleted before it could end by itself."""
_ORDINARY_WAITS = (None, "ContainerCreating", "PodInitializing")
_INDEX_LABELS = ("batch.kubernetes.io/job-completion-index", "apps.kubernetes.io/pod-index")
_GPU_ANNOTATIONS = ("gpu-fraction", "gpu-memory")
"""How a pod asks the KAI scheduler for part of a GPU. Another pod reserves the whole one."""


class _ResourceRequirements(ApiStruct, frozen=True):
    requests: dict[str, str] = field(default_factory=dict)


class _ContainerSpec(ApiStruct, frozen=True):
    name: str = ""
    resources: _ResourceRequirements = _ResourceRequirements()
    restart_policy: str | None = None


class _PodSpec(ApiStruct, frozen=True):
    node_name: str | None = None
    restart_policy: str = "Always"
    containers: tuple[_ContainerSpec, ...] = ()
    init_containers: tuple[_ContainerSpec, ...] = ()
    overhead: dict[str, str] = field(default_factory=dict)
    resources: _ResourceRequirements = _ResourceRequirements()
    resource_claims: tuple[ApiStruct, ...] = ()


class _ContainerRun(ReasonAndMessage, frozen=True):
    started_at: datetime | None = None
    finished_at: datetime | None = None
    exit_code: int = 0


class _ContainerState(ApiStruct, frozen=True):
    waiting: ReasonAndMessage | None = None
    running: _ContainerRun | None = None
    terminated: _ContainerRun | None = None


class _GrantedResources(ApiStruct, frozen=True):
    """What the kubelet has given a container or a pod, which differs from its requests during a resize."""

    resources: _ResourceRequirements | None = None
    allocated_resources: dict[str, str] = field(default_factory=dict)


class _ContainerStatus(_GrantedResources, frozen=True):
    name: str = ""
    state: _ContainerState = _ContainerState()
    last_state: _ContainerState = _ContainerState()
    restart_count: int = 0


class _PodStatus(_GrantedResources, frozen=True):
    reason: str | None = None
    message: str | None = None
    phase: str = "Pending"
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[_ContainerStatus, ...] = ()
    init_container_statuses: tuple[_ContainerStatus, ...] = ()
    resize: str | None = None
    """Up to 1.32. Later versions have the condition PodResizePending."""
    extended_resource_claim_status: ApiStruct | None = None


class _PodObject(ApiStruct, frozen=True):
    metadata: Metadata
    spec: _PodSpec = _PodSpec()
    status: _PodStatus = _PodStatus()


class Owner(NamedTuple):
    """The workload that a pod belongs to, which jobtop shows as a job. A bare pod is its own owner."""

    namespace: str
    name: str
    kind: str
    group: str = ""
    """The API group, which distinguishes Volcano's Job from the Job of `batch`."""

    @property
    def full_name(self) -> str:
        """`namespace/name`, which owners of different kinds may share."""
        return f"{self.namespace}/{self.name}"

    @property
    def is_batch_job(self) -> bool:
        """Whether it is Kubernetes' own Job, the only owner whose object jobtop reads."""
        return (self.kind, self.group) == ("Job", "batch")


class PodRecord(Struct, frozen=True, gc=False):
    """What the mirror keeps of a pod. Times are in epoch seconds."""

    uid: str
    labels: LabelPairs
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
    """What its GPU count leaves out or overstates; see `count_resources`."""
    phase: str
    state: str
    """The phase, or a more specific word, such as CrashLoopBackOff."""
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
        """Whether its phase is final."""
        return self.phase in ("Succeeded", "Failed")


def parse_pod(raw: object) -> PodRecord:
    """Return the record of a Pod object, or raise `ValueError`. Text that many pods repeat is interned."""
    pod = convert(raw, _PodObject)
    metadata, spec, status = pod.metadata, pod.spec, pod.status
    is_finished = status.phase in ("Succeeded", "Failed")
    containers = (*status.init_container_statuses, *status.container_statuses)
    conditions = {condition.type: condition for condition in status.conditions}
    scheduling = conditions.get("PodScheduled")
    is_scheduled = scheduling is not None and scheduling.status == "True"
    state, reason = _state_and_reason(pod, None if is_scheduled else scheduling, conditions.get("Ready"))
    runs = [run for each in status.container_statuses if (run := each.state.running or each.state.terminated)]
    index = next((found for key in _INDEX_LABELS if (found := metadata.labels.get(key))), "")
    controller = metadata.controller
    disruption = conditions.get("DisruptionTarget")
    requests, caveats = count_resources(
        tuple(_effective_requests(spec, status, conditions.get("PodResizePending")).items())
    )
    caveats += tuple(name for name in _GPU_ANNOTATIONS if name in metadata.annotations)
    if spec.resource_claims or status.extended_resource_claim_status is not None:
        caveats += (DRA,)
    return PodRecord(
        uid=metadata.uid,
        labels=metadata.label_pairs,
        name=metadata.name,
        owner=_find_owner(metadata),
        owner_uid=intern(controller.uid) if controller else "",
        is_service=spec.restart_policy == "Always",
        is_daemon=controller is not None and controller.kind in ("DaemonSet", "Node"),
        index=int(index) if index.isdecimal() and len(index) < 10 else None,
        node=intern(spec.node_name) if spec.node_name else None,
        requests=requests,
        caveats=() if is_finished else caveats,
        phase=intern(status.phase),
        state=intern("Terminating" if metadata.deletion_timestamp and not is_finished else state),
        reason=reason,
        disruption=disruption.explanation if disruption and disruption.status == "True" else None,
        exit=_format_exit(status, is_finished),
        restarts=sum(each.restart_count for each in containers),
        created=to_epoch_s(metadata.creation_timestamp),
        scheduled=to_epoch_s(scheduling.last_transition_time) if scheduling and is_scheduled else None,
        started=None if status.phase == "Pending" else _latest_time(*(run.started_at for run in runs)),
        ended=_end_time(pod) if is_finished else None,
        deleted=to_epoch_s(metadata.deletion_timestamp),
    )


def parse_other_pod(raw: object) -> PodRecord:
    """Return the record of a pod that only adds to its node's load, and so needs no labels."""
    return replace(parse_pod(raw), labels=())


def _find_owner(metadata: Metadata) -> Owner:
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


def _effective_requests(spec: _PodSpec, status: _PodStatus, pending_resize: Condition | None) -> dict[str, Decimal]:
    """Return what the scheduler sets aside for a pod, each resource name on its own."""
    is_infeasible = (pending_resize.reason if pending_resize else status.resize) == "Infeasible"
    granted = {each.name: each for each in (*status.init_container_statuses, *status.container_statuses)}

    def held(needs: _ResourceRequirements, grant: _GrantedResources | None) -> dict[str, Decimal]:
        if grant is None or grant.resources is None:
            return parse_amounts(needs.requests)
        # A resize holds the larger of the old and the new size, unless it can never be made.
        given = _max_amounts(parse_amounts(grant.resources.requests), parse_amounts(grant.allocated_resources))
        return given if is_infeasible else _max_amounts(given, parse_amounts(needs.requests))

    steady: dict[str, Decimal] = {}
    peak: dict[str, Decimal] = {}
    # Init containers run one at a time, beside the sidecars that came before them.
    for container in spec.init_containers:
        if container.restart_policy == "Always":
            steady = _add_amounts(steady, held(container.resources, granted.get(container.name)))
        else:
            peak = _max_amounts(peak, _add_amounts(steady, held(container.resources, None)))
    for container in spec.containers:
        steady = _add_amounts(steady, held(container.resources, granted.get(container.name)))
    needed = _max_amounts(steady, peak)
    if spec.resources.requests:
        needed |= held(spec.resources, status)
    return _add_amounts(needed, parse_amounts(spec.overhead))


def _add_amounts(first: dict[str, Decimal], second: Mapping[str, Decimal]) -> dict[str, Decimal]:
    return first | {name: amount + first.get(name, 0) for name, amount in second.items()}


def _max_amounts(first: dict[str, Decimal], second: Mapping[str, Decimal]) -> dict[str, Decimal]:
    return first | {name: amount for name, amount in second.items() if amount >= first.get(name, 0)}


def _state_and_reason(
    pod: _PodObject, unscheduled: Condition | None, ready: Condition | None
) -> tuple[str, str | None]:
    """Return the pod's state, and what is wrong or awaited."""
    status = pod.status
    states = [each.state for each in (*status.init_container_statuses, *status.container_statuses)]
    if status.phase == "Succeeded":
        return "Succeeded", None
    if status.reason:
        return status.reason, ReasonAndMessage(status.reason, status.message).explanation
    if status.phase == "Failed":
        failure = _first_failed_run(status)
        return (failure.reason or "Failed", failure.explanation) if failure else ("Failed", status.message)
    if unscheduled and not pod.spec.node_name:
        return unscheduled.reason or status.phase, unscheduled.explanation
    if waits := [state.waiting for state in states if state.waiting]:
        wait = min(waits, key=lambda wait: wait.reason in _ORDINARY_WAITS)
        return wait.reason or status.phase, wait.explanation
    if status.phase == "Running" and ready and ready.status != "True":
        return "NotReady", ready.explanation or "NotReady"
    return status.phase, None


def _first_failed_run(status: _PodStatus) -> _ContainerRun | None:
    """Return how the first container to have failed last ended, with the pod's own before its sidecars."""
    for container in (*status.container_statuses, *status.init_container_statuses):
        if (run := container.state.terminated or container.last_state.terminated) and run.exit_code:
            return run
    return None


def _format_exit(status: _PodStatus, is_finished: bool) -> str | None:
    if status.phase == "Succeeded":
        return "0"
    if (failure := _first_failed_run(status)) is None:
        return None
    cause = f" ({failure.reason})" if failure.reason not in (None, "Error") else ""
    return f"{'' if is_finished else 'last '}{failure.exit_code}{cause}"


def _end_time(pod: _PodObject) -> float | None:
    status = pod.status
    ends = [each.state.terminated for each in (*status.init_container_statuses, *status.container_statuses)]
    # An evicted pod may have no container to say when.
    return _latest_time(*(run.finished_at for run in ends if run)) or _latest_time(
        pod.metadata.creation_timestamp, *(condition.last_transition_time for condition in status.conditions)
    )


def _latest_time(*moments: datetime | None) -> float | None:
    return max((epoch_s for moment in moments if (epoch_s := to_epoch_s(moment))), default=None)
