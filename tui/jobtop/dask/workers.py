"""A worker, as a node."""

from dataclasses import dataclass

from distributed.scheduler import WorkerState

from jobtop.protocol.events import MAX_TEXT_CHARS
from jobtop.protocol.framing import RawEvent

SILENT_AFTER_S = 30
"""Heartbeats come every 0.5 to 5 s. Dask itself waits 5 minutes."""
_STATE_OF_STATUS = {
    "init": "configuring",
    "starting": "configuring",
    "paused": "down",
    "closing": "to_be_removed",
    "closing_gracefully": "to_be_removed",
}


def json_safe_text(value: object, limit: int = MAX_TEXT_CHARS) -> str:
    """Names and keys are whatever the user chose, and may hold lone surrogates, which JSON cannot."""
    return str(value)[:limit].encode(errors="replace").decode()


@dataclass(eq=False)
class TrackedWorker:
    state: WorkerState
    id: str
    """Of its process in each job."""
    node: str
    is_leaving: bool = False
    left: float | None = None

    @property
    def name(self) -> str | None:
        name = self.state.name
        if name == self.state.address:
            return None
        # A LocalCluster numbers its workers, and a bare number would be taken for the process's id.
        return f"worker-{name}" if isinstance(name, int) else json_safe_text(name)

    @property
    def is_lost(self) -> bool:
        return self.left is not None and not self.is_leaving

    def is_silent(self, now: float) -> bool:
        return self.left is None and now - self.state.last_seen > SILENT_AFTER_S

    def to_event(self, now: float) -> RawEvent:
        worker, status = self.state, self.state.status.name
        state = _STATE_OF_STATUS.get(status, "busy" if worker.processing else "free")
        reason = "paused, usually for lack of memory" if status == "paused" else None
        if self.is_lost:
            state, reason = "lost", "left without being retired"
        elif self.is_silent(now):
            state, reason = "lost", f"no heartbeat for over {SILENT_AFTER_S} s"
        return {
            "type": "node",
            "id": self.node,
            "state": state,
            "detail": status,
            "reason": reason,
            "groups": [json_safe_text(worker.host)],
            "cpus": worker.nthreads,
            "cpus_used": None if state == "lost" else min(len(worker.processing), worker.nthreads),
            "memory_bytes": worker.memory_limit or None,
            "memory_used_bytes": None if state == "lost" else worker.metrics.get("memory"),
        }
