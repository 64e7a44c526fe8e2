"""Describes a Dask worker as a node."""

from collections.abc import Mapping
from dataclasses import dataclass

from distributed.scheduler import WorkerState

from jobtop.protocol.events import ABSENT, MAX_LABEL_NAME_CHARS, MAX_TEXT_CHARS, Labels, Node, NodeState
from jobtop.protocol.labels import replacing_labels

SILENT_AFTER_S = 30
"""Heartbeats come every 0.5 to 5 s. Dask itself waits 5 minutes."""
_STATE_OF_STATUS: dict[str, NodeState] = {
    "init": "configuring",
    "starting": "configuring",
    "paused": "down",
    "closing": "to_be_removed",
    "closing_gracefully": "to_be_removed",
}


def json_safe_text(value: object, limit: int = MAX_TEXT_CHARS) -> str:
    """Return a name or key as JSON can carry it. The user chose it, so it may hold lone surrogates."""
    return str(value)[:limit].encode(errors="replace").decode()


def resource_labels(resources: Mapping[str, float]) -> Labels:
    """Return a label, such as `resources.GPU`, for each resource that a worker has or a task needs."""
    return {
        json_safe_text(f"resources.{name}", MAX_LABEL_NAME_CHARS): json_safe_text(amount, 40).removesuffix(".0")
        for name, amount in resources.items()
    }


@dataclass(eq=False)
class TrackedWorker:
    """A worker's state in the scheduler, with its ids in jobtop and how it left."""

    state: WorkerState
    id: str
    """Of its process in each job."""
    node: str
    is_leaving: bool = False
    """Whether it is being retired, or was."""
    left: float | None = None
    """When the scheduler removed it."""

    @property
    def name(self) -> str | None:
        """The name that the worker was given, if any."""
        name = self.state.name
        if name == self.state.address:
            return None
        # A LocalCluster numbers its workers, and a bare number would be mistaken for the process's id.
        return f"worker-{name}" if isinstance(name, int) else json_safe_text(name)

    @property
    def labels(self) -> Labels:
        """Its resources, and its name as `worker`."""
        labels = resource_labels(self.state.resources or {})
        return labels if self.name is None else labels | {"worker": self.name}

    @property
    def is_lost(self) -> bool:
        """Whether it left without being retired."""
        return self.left is not None and not self.is_leaving

    def is_silent(self, now: float) -> bool:
        """Whether the scheduler still holds it, though its heartbeats have stopped."""
        return self.left is None and now - self.state.last_seen > SILENT_AFTER_S

    def to_event(self, now: float) -> Node:
        """Return the worker's whole record as a node."""
        worker, status = self.state, self.state.status.name
        state: NodeState = _STATE_OF_STATUS.get(status, "busy" if worker.processing else "free")
        reason = "paused, usually for lack of memory" if status == "paused" else None
        if self.is_lost:
            state, reason = "lost", "left without being retired"
        elif self.is_silent(now):
            state, reason = "lost", f"no heartbeat for over {SILENT_AFTER_S} s"
        return Node(
            id=self.node,
            state=state,
            detail=status,
            reason=reason,
            groups=(json_safe_text(worker.host),),
            cpus=worker.nthreads,
            cpus_used=None if state == "lost" else min(len(worker.processing), worker.nthreads),
            memory_bytes=worker.memory_limit or None,
            memory_used_bytes=None if state == "lost" else worker.metrics.get("memory"),
            labels=replacing_labels(labels) if (labels := self.labels) else ABSENT,
        )
