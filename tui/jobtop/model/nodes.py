"""A cluster's nodes, with their counts by state and the peaks of those."""

from collections.abc import Iterable, Mapping
from typing import Self

from jobtop.bounded_dict import oldest_to_evict
from jobtop.model.activity import Utilization
from jobtop.model.changes import ChangeLog
from jobtop.model.records import merge_upsert, with_seen_times_shifted
from jobtop.model.snapshot import Mutable
from jobtop.model.tables import RecordTable, values_not_in
from jobtop.protocol.events import ABSENT, NODE_STATES, Node, replace

MAX_NODES = 100_000
COUNT_NAMES: tuple[str, ...] = (*NODE_STATES, "total")
_ALLOCATABLE_STATES = frozenset({"free", "busy", "to_be_removed"})
# Slots may be fractions. Summing them as whole millionths keeps a long run of additions and removals exact.
_SLOT_UNITS = 1_000_000


class Peaks(Mutable):
    """The highest count of nodes in each state. Counts in the middle of a sync are left out."""

    def __init__(self) -> None:
        self.settled = dict.fromkeys(COUNT_NAMES, 0)
        """The counts as they last stood outside a sync."""
        self.highest = dict.fromkeys(COUNT_NAMES, 0)

    def raise_to(self, peaks: Mapping[str, int]) -> None:
        """Raise each peak to at least the given one."""
        for name in COUNT_NAMES:
            self.highest[name] = max(self.highest[name], peaks.get(name, 0))

    def change(self, name: str, difference: int) -> None:
        """Change one settled count, and raise its peak if need be."""
        count = self.settled[name] = self.settled[name] + difference
        if count > self.highest[name]:
            self.highest[name] = count


class NodeTable(RecordTable):
    """One cluster's nodes by id, with running counts of their states, CPUs and GPUs."""

    __slots__ = (
        "_changes",
        "_combined_peaks",
        "_slots",
        "by_id",
        "counts",
        "gpu_types_version",
        "membership_version",
        "peaks",
        "seen_in_sync",
    )
    COPY_DEPTHS = (("by_id", 1), ("seen_in_sync", 1))

    def __init__(self, combined_peaks: Peaks, changes: ChangeLog) -> None:
        super().__init__()
        self.by_id: dict[str, Node] = {}
        self.counts = dict.fromkeys(COUNT_NAMES, 0)
        self.peaks = Peaks()
        self.membership_version = 0
        """Changes only when a node comes or goes."""
        self.gpu_types_version = 0
        """Changes only when a node with GPUs comes or goes, or the types of a node's GPUs may have changed."""
        self.seen_in_sync: set[str] | None = None
        """The ids seen in the sync that is under way, if one is."""
        self._combined_peaks = combined_peaks
        self._changes = changes
        self._slots = [0, 0, 0, 0]
        """CPUs used, CPUs, GPUs used and GPUs, in `_SLOT_UNITS`."""

    def __len__(self) -> int:
        return len(self.by_id)

    @property
    def utilization(self) -> Utilization:
        """What is in use now, over the nodes that can be allocated."""
        cpus_used, cpus, gpus_used, gpus = self._slots
        return Utilization(
            self.counts["busy"],
            self.counts["free"],
            cpus_used / _SLOT_UNITS,
            cpus / _SLOT_UNITS,
            gpus_used / _SLOT_UNITS,
            gpus / _SLOT_UNITS,
        )

    def records(self) -> Iterable[Node]:
        return self.by_id.values()

    def records_not_in(self, newer: Self) -> list[Node]:
        return values_not_in(self.by_id, newer.by_id)

    def upsert(self, event: Node, now: float) -> None:
        """Apply a node event."""
        if event.origin is not None and event.id in self.by_id and self.by_id[event.id].origin is None:
            return  # A producer cannot change a node that the scheduler reported.
        if event.removed:
            self._remove(event.id)
        else:
            self._store(event, now)
        if self.seen_in_sync is None:
            self._update_peaks()

    def shift_seen_times(self, shift_s: float) -> None:
        """Move the times that came from the cluster's clock."""
        for node in [node for node in self.by_id.values() if node.seen_changed is not None]:
            self.by_id[node.id] = with_seen_times_shifted(node, shift_s)
            self.version += 1

    def clear(self, *, only_pushed: bool = False) -> None:
        """Remove every node, or only those that producers pushed."""
        gone = [node.id for node in self.by_id.values() if node.origin is not None or not only_pushed]
        for node_id in gone:
            self._remove(node_id)
        if gone:
            self._update_peaks()

    def end_sync(self) -> None:
        """Remove the nodes that the sync did not list, other than pushed ones."""
        if self.seen_in_sync is not None:
            for node_id in self.by_id.keys() - self.seen_in_sync:
                if self.by_id[node_id].origin is None:
                    self._remove(node_id)
            self.seen_in_sync = None
            self._update_peaks()

    def _store(self, event: Node, now: float) -> None:
        old = self.by_id.get(event.id)
        node = merge_upsert(old, event)
        if node.origin != event.origin:
            node = replace(node, origin=None)
        if old is not None and node.state != old.state:
            since, seen = event.since, event.seen_changed
            node = replace(node, since=None if since is ABSENT else since, seen_changed=now if seen is ABSENT else seen)
        if old is None or node.state != old.state:
            self._changes.note_node(old, node, event.ts, now)
        if node != old:
            if (node.gpus or node.gpus_by_type or (old and old.gpus)) and _gpu_kinds(old) != _gpu_kinds(node):
                self.gpu_types_version += 1
            if old is not None:
                self._tally(old, -1)
            else:
                self._make_room()
            self.by_id[node.id] = node
            self._tally(node, 1)
        if self.seen_in_sync is not None:
            self.seen_in_sync.add(node.id)

    def _make_room(self) -> None:
        self.membership_version += 1
        if len(self.by_id) >= MAX_NODES:
            for node_id in oldest_to_evict(self.by_id, MAX_NODES):
                self._remove(node_id)
                self.evicted += 1

    def _remove(self, node_id: str) -> None:
        if node := self.by_id.pop(node_id, None):
            self.membership_version += 1
            self.gpu_types_version += bool(node.gpus or node.gpus_by_type)
            self._tally(node, -1)
            if self.seen_in_sync is not None:
                self.seen_in_sync.discard(node_id)

    def _tally(self, node: Node, sign: int) -> None:
        self.version += 1
        self.counts[node.state] += sign
        self.counts["total"] += sign
        if node.state in _ALLOCATABLE_STATES:
            slots = self._slots
            if node.cpus is not None and node.cpus_used is not None:
                slots[0] += sign * round(node.cpus_used * _SLOT_UNITS)
                slots[1] += sign * round(node.cpus * _SLOT_UNITS)
            if node.gpus is not None and node.gpus_used is not None:
                slots[2] += sign * round(node.gpus_used * _SLOT_UNITS)
                slots[3] += sign * round(node.gpus * _SLOT_UNITS)

    def _update_peaks(self) -> None:
        settled = self.peaks.settled
        if settled != self.counts:
            for name, count in self.counts.items():
                if difference := count - settled[name]:
                    self.peaks.change(name, difference)
                    self._combined_peaks.change(name, difference)


def _gpu_kinds(node: Node | None) -> object:
    return node and (node.gpus, node.gpu_type, node.gpus_by_type)
