"""Parses a ReplicaSet, StatefulSet or DaemonSet, which jobtop reads only when it has failed to make a pod."""

from msgspec import Struct

from jobtop.sources.k8s.parsing.common import ApiStruct, LabelPairs, Metadata, read_struct, to_epoch_s
from jobtop.sources.k8s.parsing.pods import Owner

RESOURCE_NAMES = {"ReplicaSet": "replicasets", "StatefulSet": "statefulsets", "DaemonSet": "daemonsets"}
"""By kind, in `apps/v1`."""


class _Replicas(ApiStruct, frozen=True):
    replicas: int = 0
    desired_number_scheduled: int = 0
    current_number_scheduled: int = 0


class _ControllerObject(ApiStruct, frozen=True):
    metadata: Metadata
    spec: _Replicas = _Replicas()
    status: _Replicas = _Replicas()


class ControllerRecord(Struct, frozen=True, gc=False):
    """What the mirror keeps of a controller."""

    uid: str
    labels: LabelPairs
    owner: Owner
    """The workload that its pods belong to."""
    created: float | None
    lacks_pods: bool


def parse_controller(raw: object, kind: str) -> ControllerRecord:
    """Return the record of an object of one of the kinds in `RESOURCE_NAMES`, or raise `ValueError`."""
    controller = read_struct(raw, _ControllerObject)
    metadata, status, parent = controller.metadata, controller.status, controller.metadata.controller
    name = metadata.name
    if kind == "ReplicaSet" and parent and name == f"{parent.name}-{metadata.labels.get('pod-template-hash')}":
        name, kind = parent.name, "Deployment"
    lacks_pods = (
        status.replicas < controller.spec.replicas or status.current_number_scheduled < status.desired_number_scheduled
    )
    return ControllerRecord(
        uid=metadata.uid,
        labels=metadata.label_pairs,
        owner=Owner(metadata.namespace, name, kind, "apps"),
        created=to_epoch_s(metadata.creation_timestamp),
        lacks_pods=lacks_pods and metadata.deletion_timestamp is None,
    )
