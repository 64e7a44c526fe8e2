"""The failures that the activity chart marks, in order of time."""

from bisect import bisect_left
from collections.abc import Hashable, Iterable, Iterator
from operator import attrgetter

from msgspec import Struct

from jobtop.model.changes import FailureCount, count_failures, is_interruption, is_node_outage
from jobtop.model.cluster import Cluster
from jobtop.protocol.events import Change

_TIME = attrgetter("time")


class Failure(Struct, frozen=True):
    """One change that is a failure, or a minute of them of which only the counts are left."""

    time: float
    """On its cluster's clock."""
    source: str
    nodes: int
    jobs: int
    record: Change | FailureCount


class FailureIndex:
    """One cluster's failures. An update reads only the changes that are new."""

    def __init__(self) -> None:
        self.version = 0
        self._failures: list[Failure] = []
        self._basis: Hashable = None
        self._read_count = 0
        self._last_read: list[Change] = []

    def between(self, start: float, end: float) -> list[Failure]:
        """Return those from `start` until just before `end`."""
        return self._failures[
            bisect_left(self._failures, start, key=_TIME) : bisect_left(self._failures, end, key=_TIME)
        ]

    def update(self, cluster: Cluster, earlier: Cluster | None) -> None:
        """Bring it up to date with a cluster, and with what a recording knows of the time before that began."""
        log = cluster.changes
        counted = (log.dropped_failures, earlier.changes.dropped_failures if earlier else [])
        basis = (log.rewrites, *((len(counts), *counts[-1:]) for counts in counted))
        if basis != self._basis or log.notable[self._read_count - 1 : self._read_count] != self._last_read:
            counts = [*log.dropped_failures, *_only_in_earlier(cluster, counted[1])]
            self._failures = [Failure(each.time, cluster.name, each.nodes, each.jobs, each) for each in counts]
            self._basis, self._read_count = basis, 0
        elif self._read_count == len(log.notable):
            return
        self._failures += _failures_among(log.notable[self._read_count :], cluster.name)
        self._failures.sort(key=_TIME)
        self._read_count, self._last_read = len(log.notable), log.notable[-1:]
        self.version += 1


def _failures_among(changes: Iterable[Change], source: str) -> Iterator[Failure]:
    for change in changes:
        if is_node_outage(change):
            yield Failure(change.time, source, 1, 0, change)
        elif change.kind != "node" and is_interruption(change):
            yield Failure(change.time, source, 0, 1, change)


def _only_in_earlier(cluster: Cluster, earlier: Iterable[FailureCount]) -> Iterator[FailureCount]:
    """Yield the counts from before a cluster's activity begins, less the failures that it has itself."""
    begins, log = cluster.activity.kept_since, cluster.changes
    early_changes = (change for change in log.notable if change.time < begins + 60)
    own = {count.time: count for count in count_failures(early_changes, log.dropped_failures)}
    for time, nodes, jobs in earlier:
        _, own_nodes, own_jobs = own.get(time, (time, 0, 0))
        if time < begins and (nodes > own_nodes or jobs > own_jobs):
            yield FailureCount(time, max(0, nodes - own_nodes), max(0, jobs - own_jobs))
