"""Describes a Dask worker as a node."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from distributed.scheduler import WorkerState

from jobtop.dask.labels import resource_labels
from jobtop.dask.text import json_safe_text
from jobtop.protocol.events import ABSENT, Labels, Node, NodeState
from jobtop.protocol.labels import replacing_labels
from jobtop.text.plurals import pluralize
from jobtop.text.units import format_size

SILENT_AFTER_S = 30
"""How long without a heartbeat makes a worker lost. They come every 0.5 to 5 s. Dask itself waits 5 minutes."""
_MEMORY_SAMPLE_S = 0.5
"""How often a worker measures its memory, and so how old the figure in a heartbeat may be."""
_STATE_OF_STATUS: dict[str, NodeState] = {
    "init": "configuring",
    "starting": "configuring",
    "closing": "to_be_removed",
    "closing_gracefully": "to_be_removed",
}


class WorkerLoss(NamedTuple):
    """What a dead worker cost."""

    requeued_tasks: int
    failed_tasks: int
    results: int
    """Those that no other worker had a copy of."""
    result_bytes: int
    unrecoverable: int
    """Of those results, the scattered data and the actors, which Dask cannot compute again."""

    def __str__(self) -> str:
        costs = []
        if self.failed_tasks:
            costs.append(f"{pluralize(self.failed_tasks, 'task')} failed")
        if self.requeued_tasks:
            costs.append(f"{pluralize(self.requeued_tasks, 'task')} requeued")
        if self.results:
            costs.append(f"{pluralize(self.results, 'result')} ({format_size(self.result_bytes)}) lost")
        if self.unrecoverable:
            costs.append(f"{self.unrecoverable:,} cannot be recomputed")
        return ", ".join(costs) or "no work lost"


@dataclass(eq=False)
class TrackedWorker:
    """A worker's state in the scheduler, with its ids in jobtop and how it left."""

    state: WorkerState
    id: str
    """The id of its process in each job."""
    node: str
    is_leaving: bool = False
    """Whether it is being retired, or was."""
    left: float | None = None
    """When the scheduler removed it."""
    status_since: float = 0
    fault: str | None = None
    """Why Dask ended it, if that was for a fault."""
    loss: WorkerLoss | None = None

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
        """Whether it left without being retired or closed in order."""
        return self.left is not None and (self.fault is not None or not self.is_leaving)

    @property
    def cause_of_death(self) -> str:
        """Why it was lost. Like Dask, this calls a worker dead when its connection breaks."""
        return self.fault or "died"

    @property
    def is_paused(self) -> bool:
        """Whether it is paused, and has measured its memory since. A shorter pause is part of ordinary spilling."""
        return self.state.status.name == "paused" and self.state.last_seen > self.status_since + _MEMORY_SAMPLE_S

    @property
    def spilled_bytes(self) -> int | None:
        """The size on disk of the results that it has spilled."""
        spilled: Mapping[str, int] = self.state.metrics.get("spilled_bytes") or {}
        return spilled.get("disk")

    def reason(self, now: float) -> str | None:
        """Return why it is lost or paused, if it is."""
        if self.is_lost:
            return f"{self.cause_of_death}; {self.loss}"
        if self.is_silent(now):
            return f"no heartbeat for over {SILENT_AFTER_S} s"
        if not self.is_paused:
            return None
        used, limit = self.state.metrics.get("memory"), self.state.memory_limit
        return f"paused with memory at {format_size(used)} of {format_size(limit)}" if used and limit else "paused"

    def is_silent(self, now: float) -> bool:
        """Whether the scheduler still holds it, though its heartbeats have stopped."""
        return self.left is None and now - self.state.last_seen > SILENT_AFTER_S

    def to_event(self, now: float) -> Node:
        """Return the worker's whole record as a node."""
        worker, status = self.state, self.state.status.name
        state: NodeState = _STATE_OF_STATUS.get(status, "busy" if worker.processing else "free")
        if self.is_lost or self.is_silent(now):
            state = "lost"
        elif self.is_paused:
            state = "down"
        spilled = None if state == "lost" else self.spilled_bytes
        return Node(
            id=self.node,
            state=state,
            since=self.left or ABSENT,
            detail=f"{status}, {format_size(spilled)} spilled" if spilled else status,
            reason=self.reason(now),
            groups=(json_safe_text(worker.host),),
            cpus=worker.nthreads,
            cpus_used=None if state == "lost" else min(len(worker.processing), worker.nthreads),
            memory_bytes=worker.memory_limit or None,
            memory_used_bytes=None if state == "lost" else worker.metrics.get("memory"),
            labels=replacing_labels(labels) if (labels := self.labels) else ABSENT,
        )
