"""Turns nodes, and what the pods on them request, into node events."""

from collections.abc import Iterator

from jobtop.protocol.events import Node, NodeState
from jobtop.sources.k8s.parsing.common import to_epoch_s
from jobtop.sources.k8s.parsing.nodes import NodeRecord
from jobtop.sources.k8s.parsing.pods import PodRecord
from jobtop.sources.k8s.parsing.resources import Resources
from jobtop.sources.k8s.translation.labels import ReportedLabels

YOUNG_S = 300
"""How long a new node may take to become ready."""


def _classify_node(node: NodeRecord, *, is_young: bool, was_ready: bool, is_busy: bool) -> tuple[NodeState, str]:
    """Return jobtop's state, and Kubernetes' word for it. Conditions decide, because their taints lag."""
    ready = node.ready
    if ready is None or (is_young and ready.reason == "NodeStatusNeverUpdated"):
        return "deploying", "not yet reported"
    if ready.status == "Unknown":
        return "lost", "Unknown"
    if node.is_leaving:
        return "to_be_removed", "being deleted"
    if node.is_uninitialized:
        return "configuring", "uninitialized"
    if ready.status != "True":
        return "configuring" if is_young and not was_ready else "down", "NotReady"
    if node.is_cordoned:
        return "to_be_removed", "cordoned"
    return "busy" if is_busy else "free", "Ready"


class NodeTranslator:
    """Keeps each node's requested resources, and which nodes have changed since they were last reported."""

    def __init__(self) -> None:
        self._by_name: dict[str, NodeRecord] = {}
        self._requested: dict[str, Resources] = {}
        self._worker_pod_counts: dict[str, int] = {}
        """By node: how many pods make it busy."""
        self._ever_ready: set[str] = set()
        self._young: set[str] = set()
        """The nodes whose state will change with time alone."""
        self._changed: set[str] = set()
        self._labels = ReportedLabels()
        self._most: Resources | None = None

    @property
    def most_allocatable(self) -> Resources | None:
        """The most of each resource that any one node has, or None if no node says."""
        if self._most is None and (sizes := {node.allocatable for node in self._by_name.values() if node.allocatable}):
            self._most = Resources(*map(max, zip(*sizes, strict=True)))
        return self._most

    def put_node(self, old: NodeRecord | None, new: NodeRecord | None) -> None:
        """Apply a change to a node. `old` is None for a new one, and `new` for a deleted one."""
        if (old and old.allocatable) != (new and new.allocatable):
            self._most = None
        if old is not None:
            self._changed.add(old.name)
            self._by_name.pop(old.name, None)
            if new is None:
                self._ever_ready.discard(old.uid)
        if new is not None:
            self._changed.add(new.name)
            self._by_name[new.name] = new
            if new.ready and new.ready.status == "True":
                self._ever_ready.add(new.uid)

    def put_pod(self, old: PodRecord | None, new: PodRecord | None) -> None:
        """Move a pod's requests off its old node and onto its new one."""
        if _node_load(old) == _node_load(new):
            return
        for pod, sign in ((old, -1), (new, 1)):
            if pod is not None and pod.node and not pod.is_finished:
                requested = self._requested.pop(pod.node, Resources()).plus(pod.requests, sign)
                workers = self._worker_pod_counts.pop(pod.node, 0)
                if not pod.is_daemon:
                    workers += sign
                if workers or any(requested):
                    self._requested[pod.node], self._worker_pod_counts[pod.node] = requested, workers
                if pod.node in self._by_name:
                    self._changed.add(pod.node)

    def mark_all_changed(self) -> None:
        """Make the next `pop_events` report every node."""
        self._changed |= self._by_name.keys()
        self._labels.clear()

    def pop_events(self, now: float, *, knows_all_pods: bool) -> Iterator[Node]:
        """Yield an event for each node that has changed. Without `knows_all_pods`, what is in use is unknown."""
        changed, self._changed = self._changed | self._pop_no_longer_young(now), set()
        for name in changed:
            if node := self._by_name.get(name):
                yield self._node_event(node, now, knows_all_pods)
            else:
                self._labels.pop(name, None)
                yield Node(id=name, removed=True)

    def _pop_no_longer_young(self, now: float) -> set[str]:
        expired = set()
        for name in self._young:
            node = self._by_name.get(name)
            if node is None or now - node.created >= YOUNG_S:
                expired.add(name)
        self._young -= expired
        return expired

    def _node_event(self, node: NodeRecord, now: float, knows_all_pods: bool) -> Node:
        is_young, was_ready = now - node.created < YOUNG_S, node.uid in self._ever_ready
        if is_young and not was_ready:
            self._young.add(node.name)
        is_busy = self._worker_pod_counts.get(node.name, 0) > 0
        state, detail = _classify_node(node, is_young=is_young, was_ready=was_ready, is_busy=is_busy)
        caveat = "may be busy with pods that you cannot see" if state == "free" and not knows_all_pods else None
        allocatable = node.allocatable
        used = self._requested.get(node.name, Resources()) if knows_all_pods else None
        return Node(
            id=node.name,
            state=state,
            since=_since(node, state),
            detail=detail,
            reason="; ".join(filter(None, (_why_unready(node), _why_closed(node), *node.pressures, caveat))) or None,
            groups=node.groups or None,
            locked=node.is_cordoned or None,
            cpus=allocatable.cores if allocatable else None,
            cpus_used=used.cores if used else None,
            gpus=allocatable.gpus if allocatable and allocatable.gpus else None,
            gpus_used=used.gpus if used and (used.gpus or (allocatable and allocatable.gpus)) else None,
            memory_bytes=allocatable.memory_bytes if allocatable else None,
            memory_used_bytes=used.memory_bytes if used else None,
            labels=self._labels.for_event(node.name, node.labels),
            gpu_type=node.gpu_type,
            schedulable=False if node.pressures else None,
        )


def _since(node: NodeRecord, state: NodeState) -> float | None:
    """Return when a node took its state. A node does not say when it turned busy or free."""
    readiness_changed = to_epoch_s(node.ready.last_transition_time) if node.ready else None
    if state in ("down", "lost"):
        return readiness_changed
    if state == "to_be_removed" and node.closed:
        return max(node.closed, readiness_changed or 0)
    return None


def _why_unready(node: NodeRecord) -> str | None:
    if node.ready is None or node.ready.status == "True":
        return None
    # The reason, such as KubeletNotReady, only repeats the state.
    return (node.ready.message or "").removesuffix(".") or node.ready.reason


def _why_closed(node: NodeRecord) -> str | None:
    if node.is_leaving:
        return "being deleted" if node.is_deleted else "an autoscaler is removing it"
    return "cordoned" if node.is_cordoned else None


def _node_load(pod: PodRecord | None) -> object:
    """Return what of a pod affects its node, for comparison."""
    return pod and (pod.node, pod.is_finished, pod.is_daemon, pod.requests)
