"""Parses a node."""

from datetime import datetime

from msgspec import Struct, field

from jobtop.sources.k8s.parsing.common import ApiStruct, Condition, LabelPairs, Metadata, read_struct, to_epoch_s
from jobtop.sources.k8s.parsing.resources import PARTIAL_GPUS, Resources, count_resources, gpu_type_in, parse_amounts

_LEAVING_TAINTS = {"ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted"}
_UNINITIALIZED_TAINT = "node.cloudprovider.kubernetes.io/uninitialized"
_CORDON_TAINT = "node.kubernetes.io/unschedulable"
_PRESSURES = ("MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable")
_ROLE_LABEL = "node-role.kubernetes.io/"
_POOL_LABELS = (
    "cloud.google.com/gke-nodepool",
    "eks.amazonaws.com/nodegroup",
    "karpenter.sh/nodepool",
    "kubernetes.azure.com/agentpool",
)


class _Taint(ApiStruct, frozen=True):
    key: str
    time_added: datetime | None = None


class _NodeSpec(ApiStruct, frozen=True):
    unschedulable: bool = False
    taints: tuple[_Taint, ...] = ()


class _NodeStatus(ApiStruct, frozen=True):
    allocatable: dict[str, str] = field(default_factory=dict)
    conditions: tuple[Condition, ...] = ()


class _NodeObject(ApiStruct, frozen=True):
    metadata: Metadata
    spec: _NodeSpec = _NodeSpec()
    status: _NodeStatus = _NodeStatus()


class NodeRecord(Struct, frozen=True, gc=False):
    """What the mirror keeps of a node."""

    uid: str
    labels: LabelPairs
    name: str
    created: float
    ready: Condition | None
    is_leaving: bool
    is_deleted: bool
    is_uninitialized: bool
    is_cordoned: bool
    closed: float | None
    """When it was cordoned or began to leave, if the node says."""
    pressures: tuple[str, ...]
    groups: tuple[str, ...]
    allocatable: Resources | None
    gpu_type: str | None
    caveats: tuple[str, ...]
    """What its GPU count leaves out or overstates; see `count_resources`."""


def parse_node(raw: object) -> NodeRecord:
    """Return the record of a Node object, or raise `ValueError`."""
    node = read_struct(raw, _NodeObject)
    metadata, conditions = node.metadata, node.status.conditions
    taints = {taint.key: taint.time_added for taint in node.spec.taints}
    closings = (metadata.deletion_timestamp, *map(taints.get, (_CORDON_TAINT, *_LEAVING_TAINTS)))
    roles = [label.removeprefix(_ROLE_LABEL) for label in metadata.labels if label.startswith(_ROLE_LABEL)]
    pools = [pool for label in _POOL_LABELS if (pool := metadata.labels.get(label))]
    allocatable, caveats = count_resources(tuple(parse_amounts(node.status.allocatable).items()))
    if allocatable.gpus and _divides_gpus(metadata):
        caveats += (PARTIAL_GPUS,)
    return NodeRecord(
        uid=metadata.uid,
        labels=metadata.label_pairs,
        name=metadata.name,
        created=to_epoch_s(metadata.creation_timestamp) or 0,
        ready=next((condition for condition in conditions if condition.type == "Ready"), None),
        is_leaving=metadata.deletion_timestamp is not None or not _LEAVING_TAINTS.isdisjoint(taints),
        is_deleted=metadata.deletion_timestamp is not None,
        is_uninitialized=_UNINITIALIZED_TAINT in taints,
        is_cordoned=node.spec.unschedulable,
        closed=min(filter(None, map(to_epoch_s, closings)), default=None),
        pressures=tuple(each.type for each in conditions if each.type in _PRESSURES and each.status == "True"),
        groups=(*roles, *pools),
        allocatable=allocatable if node.status.allocatable else None,
        gpu_type=gpu_type_in(metadata.labels) if allocatable.gpus else None,
        caveats=caveats,
    )


def _divides_gpus(metadata: Metadata) -> bool:
    """Return whether the node offers slices or shares under the name of a whole GPU."""
    labels = metadata.labels
    return (
        labels.get("nvidia.com/gpu.sharing-strategy", "none") != "none"
        or any(mark in labels.get("nvidia.com/gpu.product", "") for mark in ("-MIG-", "-SHARED"))
        or "hami.io/node-nvidia-register" in metadata.annotations
    )
