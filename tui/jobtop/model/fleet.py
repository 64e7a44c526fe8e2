"""The root of the model."""

from collections.abc import Hashable

from jobtop.model.baseline import BaselineMatcher
from jobtop.model.cluster import Cluster
from jobtop.model.exchanges.log import DEFAULT_KEEP
from jobtop.model.exchanges.rows import ExchangeRow
from jobtop.model.exchanges.slow_thresholds import SlowRules
from jobtop.model.registry import ClusterRegistry
from jobtop.model.snapshot import Mutable
from jobtop.model.stream import Stream


class Fleet(Mutable):
    """All clusters, the streams that feed them, and the exchange log that they share."""

    def __init__(
        self,
        keep: int = DEFAULT_KEEP,
        slow_rules: SlowRules | None = None,
        baseline: "Baseline | None" = None,
        since: float | None = None,
    ) -> None:
        self.streams: list[Stream] = []
        self.slow_rules = slow_rules or SlowRules()
        self.baseline = baseline
        self.since = since
        """The start of the window that the user asked about, within which usage is added up."""
        self.registry = ClusterRegistry(keep, self.slow_rules)
        self.log, self.peaks = self.registry.log, self.registry.peaks

    @property
    def clusters(self) -> dict[str, Cluster]:
        """The clusters by name, in the order in which they appeared."""
        return self.registry.clusters

    @property
    def version(self) -> Hashable:
        """A value that changes with anything worth drawing at once, which the passing of time is not."""
        return (
            self.log.rows.next_number,
            self.log.amendments,
            *((stream.link, stream.has_ended) for stream in self.streams),
            *(cluster.version for cluster in self.clusters.values()),
        )

    @property
    def record_count(self) -> int:
        """How many records all tables hold, which is what a snapshot's cost depends on."""
        return sum(len(table) for cluster in self.clusters.values() for table in cluster.tables.values())

    def add_stream(self, address: str, name: str | None = None, *, is_live: bool = True) -> Stream:
        """Add the record of one source's connection. `name` is the user's name for it."""
        self.streams.append(Stream(self.registry, address, name, is_live=is_live))
        return self.streams[-1]

    def stream_of(self, cluster: Cluster) -> Stream:
        """Return the stream that carries one of the fleet's clusters."""
        return next(stream for stream in self.streams if cluster in stream.clusters.values())

    def tick(self, wall: float) -> None:
        """Let time pass up to `wall`, the machine's time. Called about once a second."""
        for stream in self.streams:
            stream.tick(wall)

    def with_age(self, row: ExchangeRow) -> ExchangeRow:
        """Return an open row with its age so far and whether that is slow, or any other row as it is."""
        if row.status != "open":
            return row
        cluster = self.clusters[row.source]
        return cluster.exchanges.with_age(row, cluster.clock.now)


class Baseline(BaselineMatcher):
    """An earlier run that the present one is compared with. Its model must not change again."""

    def __init__(self, fleet: Fleet) -> None:
        super().__init__(fleet)
        self.fleet = fleet
