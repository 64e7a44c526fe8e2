"""The fields that jobtop reads from a Pod object."""

from datetime import datetime

from msgspec import field

from jobtop.sources.k8s.parsing.common import ApiStruct, Condition, Metadata, ReasonAndMessage


class ResourceRequirements(ApiStruct, frozen=True):
    """The requests and limits of a container or a pod."""

    requests: dict[str, str] = field(default_factory=dict)
    limits: dict[str, str] = field(default_factory=dict)


class ContainerSpec(ApiStruct, frozen=True):
    """A container as it was asked for."""

    name: str = ""
    resources: ResourceRequirements = ResourceRequirements()
    restart_policy: str | None = None


class PodSpec(ApiStruct, frozen=True):
    """A pod as it was asked for."""

    node_name: str | None = None
    node_selector: dict[str, str] = field(default_factory=dict)
    restart_policy: str = "Always"
    containers: tuple[ContainerSpec, ...] = ()
    init_containers: tuple[ContainerSpec, ...] = ()
    overhead: dict[str, str] = field(default_factory=dict)
    resources: ResourceRequirements = ResourceRequirements()
    resource_claims: tuple[ApiStruct, ...] = ()


class ContainerRun(ReasonAndMessage, frozen=True):
    """One run of a container, present or ended."""

    started_at: datetime | None = None
    finished_at: datetime | None = None
    exit_code: int = 0


class ContainerState(ApiStruct, frozen=True):
    """A container's state. One of the fields is set."""

    waiting: ReasonAndMessage | None = None
    running: ContainerRun | None = None
    terminated: ContainerRun | None = None


class GrantedResources(ApiStruct, frozen=True):
    """What the kubelet has given a container or a pod, which differs from its requests during a resize."""

    resources: ResourceRequirements | None = None
    allocated_resources: dict[str, str] = field(default_factory=dict)


class ContainerStatus(GrantedResources, frozen=True):
    """What the kubelet reports of a container."""

    name: str = ""
    state: ContainerState = ContainerState()
    last_state: ContainerState = ContainerState()
    restart_count: int = 0
    ready: bool = False


class PodStatus(GrantedResources, frozen=True):
    """What the kubelet and the scheduler report of a pod."""

    reason: str | None = None
    message: str | None = None
    phase: str = "Pending"
    start_time: datetime | None = None
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    resize: str | None = None
    """Up to 1.32. Later versions have the condition PodResizePending."""
    extended_resource_claim_status: ApiStruct | None = None

    @property
    def all_containers(self) -> tuple[ContainerStatus, ...]:
        """The init containers and sidecars, and then the pod's own."""
        return (*self.init_container_statuses, *self.container_statuses)

    @property
    def is_finished(self) -> bool:
        """Whether its phase is final."""
        return self.phase in ("Succeeded", "Failed")


class PodObject(ApiStruct, frozen=True):
    """A Pod, as the API server sends it."""

    metadata: Metadata
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()
