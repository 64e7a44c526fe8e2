"""Parses a pod: its owner, state, times, failures and resource requests."""

from sys import intern
from typing import NamedTuple

from msgspec import Struct

from jobtop.protocol.events import replace
from jobtop.sources.k8s.parsing.common import Condition, LabelPairs, Metadata, latest_time, read_struct, to_epoch_s
from jobtop.sources.k8s.parsing.containers import ContainerLog, Crash, find_crash, last_restart, list_logs
from jobtop.sources.k8s.parsing.messages import shorten
from jobtop.sources.k8s.parsing.pod_amounts import effective_limit, effective_requests
from jobtop.sources.k8s.parsing.pod_schema import PodObject, PodStatus
from jobtop.sources.k8s.parsing.resources import DRA, Resources, count_resources, gpu_type_in

BACKING_OFF = "CrashLoopBackOff"
DELETED = "Deleted"
"""The state of a pod that was deleted before it could end by itself."""
NOT_READY = "NotReady"
TERMINATING = "Terminating"
ORDINARY_WAITS = ("Pending", "ContainerCreating", "PodInitializing", "SchedulingGated")
"""The states of a pod that has not started, though nothing is wrong."""
_NODE_FAILURES = {"NodeLost": "NodeLost", "Terminated": "NodeShutdown", "NodeShutdown": "NodeShutdown"}
"""The cause for each `status.reason` that blames the node."""
_INDEX_LABELS = ("batch.kubernetes.io/job-completion-index", "apps.kubernetes.io/pod-index")
_GPU_ANNOTATIONS = ("gpu-fraction", "gpu-memory")
"""How a pod asks the KAI scheduler for part of a GPU. Another pod reserves the whole one."""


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
    gpu_type: str | None
    """The one that it asks for."""
    cpus_limit: float | None
    memory_limit_bytes: int | None
    caveats: tuple[str, ...]
    """What its GPU count leaves out or overstates; see `count_resources`."""
    phase: str
    state: str
    """The phase, or a more specific word, such as CrashLoopBackOff."""
    reason: str | None
    message: str | None
    """Kubernetes' own words, of which `reason` has the gist."""
    disruption: str | None
    """Why it is being deleted, if by preemption, a drain or the like."""
    exit: str | None
    has_failed: bool
    cause: str | None
    """The cause of its failure, or else of its last restart."""
    has_node_failed: bool
    crash: Crash | None
    restarts: int
    restarted: float | None
    logs: tuple[ContainerLog, ...]
    created: float | None
    scheduled: float | None
    """None too for a pod that was made for its node."""
    prepared: float | None
    """For a pending pod, when it was last known to have its volumes and its network."""
    started: float | None
    """When its containers last started."""
    first_started: float | None
    """When they first did. If that was not seen, it is when the kubelet took the pod on."""
    ended: float | None
    deleted: float | None
    """When it was deleted, or is due to be."""
    grace_s: int
    """How long before `deleted` it was told to stop."""

    @property
    def is_finished(self) -> bool:
        """Whether its phase is final."""
        return self.phase in ("Succeeded", "Failed")

    @property
    def is_restarting(self) -> bool:
        """Whether one of its containers has crashed, and waits to be started again."""
        return self.crash is not None and self.crash.awaits_restart and self.deleted is None

    @property
    def is_blocked(self) -> bool:
        """Whether something other than a crash keeps it from starting."""
        is_starting = self.phase == "Pending" and self.deleted is None and self.crash is None
        return is_starting and self.state not in ORDINARY_WAITS


class _State(NamedTuple):
    word: str
    code: str | None = None
    """The reason in a word or a few, if something is wrong or awaited."""
    message: str | None = None


def parse_pod(raw: object) -> PodRecord:
    """Return the record of a Pod object, or raise `ValueError`. Text that many pods repeat is interned."""
    pod = read_struct(raw, PodObject)
    metadata, spec, status = pod.metadata, pod.spec, pod.status
    is_finished, is_deleting = status.is_finished, metadata.deletion_timestamp is not None
    conditions = {condition.type: condition for condition in status.conditions}
    true_conditions = {name: condition for name, condition in conditions.items() if condition.status == "True"}
    scheduling, disruption = true_conditions.get("PodScheduled"), true_conditions.get("DisruptionTarget")
    crash = find_crash(pod)
    state = _find_state(pod, None if scheduling else conditions.get("PodScheduled"), conditions.get("Ready"), crash)
    runs = [run for each in status.container_statuses if (run := each.state.running or each.state.terminated)]
    index = next((found for key in _INDEX_LABELS if (found := metadata.labels.get(key))), "")
    controller = metadata.controller
    requests, caveats = count_resources(
        tuple(effective_requests(spec, status, conditions.get("PodResizePending")).items())
    )
    caveats += tuple(name for name in _GPU_ANNOTATIONS if name in metadata.annotations)
    if spec.resource_claims or status.extended_resource_claim_status is not None:
        caveats += (DRA,)
    cpus_limit, memory_limit = (effective_limit(spec, status, name) for name in ("cpu", "memory"))
    node_failure = _node_failure(status, disruption, conditions.get("Ready"))
    started = None if status.phase == "Pending" else latest_time(*(run.started_at for run in runs))
    has_rerun = any(each.last_state.terminated for each in status.container_statuses)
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
        gpu_type=gpu_type_in(spec.node_selector) if requests.gpus else None,
        cpus_limit=float(cpus_limit) if cpus_limit else None,
        memory_limit_bytes=int(memory_limit) if memory_limit else None,
        caveats=() if is_finished else caveats,
        phase=intern(status.phase),
        state=intern(TERMINATING if is_deleting and not is_finished else state.word),
        reason=shorten(state.code, state.message),
        message=state.message,
        disruption=disruption.explanation if disruption else None,
        exit=_format_exit(status, crash),
        has_failed=status.phase == "Failed" or (crash is not None and crash.is_final and not is_deleting),
        cause=node_failure or _find_cause(status, crash),
        has_node_failed=node_failure is not None,
        crash=crash,
        restarts=sum(each.restart_count for each in status.all_containers),
        restarted=last_restart(status),
        logs=list_logs(pod, crash),
        created=to_epoch_s(metadata.creation_timestamp),
        scheduled=to_epoch_s(scheduling.last_transition_time) if scheduling else None,
        prepared=_preparation_time(status, true_conditions.get("PodReadyToStartContainers")),
        started=started,
        first_started=(to_epoch_s(status.start_time) if has_rerun else None) or started,
        ended=_end_time(pod) if is_finished else None,
        deleted=to_epoch_s(metadata.deletion_timestamp),
        grace_s=metadata.deletion_grace_period_seconds,
    )


def parse_other_pod(raw: object) -> PodRecord:
    """Return the record of a pod that only adds to its node's load, and so needs no labels or logs."""
    return replace(parse_pod(raw), labels=(), logs=())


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


def _find_state(pod: PodObject, unscheduled: Condition | None, ready: Condition | None, crash: Crash | None) -> _State:
    """Return the pod's state, and what is wrong or awaited."""
    status = pod.status
    if status.phase == "Succeeded":
        return _State("Succeeded")
    if status.reason:
        return _State(status.reason, status.reason, status.message)
    if crash and crash.is_backing_off and not status.is_finished:
        return _State(BACKING_OFF, f"{BACKING_OFF}: {crash.description}", crash.message)
    if crash and (crash.is_final or crash.awaits_restart):
        return _State(crash.reason or "Failed", crash.description, crash.message)
    if status.phase == "Failed":
        return _State("Failed", message=status.message)
    if unscheduled and not pod.spec.node_name:
        return _State(unscheduled.reason or status.phase, unscheduled.reason, unscheduled.message)
    if waits := [each.state.waiting for each in status.all_containers if each.state.waiting]:
        wait = min(waits, key=lambda wait: wait.reason in (None, *ORDINARY_WAITS))
        return _State(wait.reason or status.phase, wait.reason, wait.message)
    if status.phase == "Running" and ready and ready.status != "True":
        return _State(NOT_READY, ready.reason or NOT_READY, ready.message)
    return _State(status.phase)


def _find_cause(status: PodStatus, crash: Crash | None) -> str | None:
    if status.phase == "Succeeded":
        return None
    return status.reason or (crash.cause if crash else None)


def _node_failure(status: PodStatus, disruption: Condition | None, ready: Condition | None) -> str | None:
    """Return the cause, if the pod has ended or is being removed because its node failed."""
    match disruption:
        case Condition(reason="DeletionByPodGC"):
            return "NodeLost"
        case Condition(reason="DeletionByTaintManager") if ready and ready.status != "True":
            # Any taint may evict a pod. Only on a failed node is it marked unready over its containers' own word.
            if all(each.ready for each in status.container_statuses):
                return "NodeLost"
    return _NODE_FAILURES.get(status.reason or "")


def _format_exit(status: PodStatus, crash: Crash | None) -> str | None:
    if status.phase == "Succeeded":
        return "0"
    if crash is None or not crash.exit_code:
        return None
    cause = f" ({crash.reason})" if crash.reason not in (None, "Error") else ""
    return f"{'' if status.is_finished else 'last '}{crash.exit_code}{cause}"


def _preparation_time(status: PodStatus, has_sandbox: Condition | None) -> float | None:
    if status.phase != "Pending":
        return None
    runs = (each.state.running or each.state.terminated for each in status.all_containers)
    sandbox_made = has_sandbox.last_transition_time if has_sandbox else None
    return latest_time(sandbox_made, *(run.started_at for run in runs if run))


def _end_time(pod: PodObject) -> float | None:
    ends = [each.state.terminated for each in pod.status.all_containers]
    # An evicted pod may have no container to say when.
    return latest_time(*(run.finished_at for run in ends if run)) or latest_time(
        pod.metadata.creation_timestamp, *(condition.last_transition_time for condition in pod.status.conditions)
    )
