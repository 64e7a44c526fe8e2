"""All sources together."""

from collections.abc import Hashable
from itertools import count

from jobtop.model.baseline import Baseline
from jobtop.model.checkpoint import Mutable
from jobtop.model.cluster import Cluster
from jobtop.model.exchanges import Exchanges
from jobtop.model.log import DEFAULT_KEEP, ExchangeLog
from jobtop.model.nodes import Peaks
from jobtop.model.rows import ExchangeRow
from jobtop.model.slow import SlowRules
from jobtop.model.stream import Stream


class Fleet(Mutable):
    def __init__(
        self, keep: int = DEFAULT_KEEP, slow_rules: SlowRules | None = None, baseline: Baseline | None = None
    ) -> None:
        self.streams: list[Stream] = []
        self.clusters: dict[str, Cluster] = {}
        self.log = ExchangeLog(keep)
        self.peaks = Peaks()
        self.slow_rules = slow_rules or SlowRules()
        self.baseline = baseline

    @property
    def version(self) -> Hashable:
        """Changes with anything worth drawing at once, which the passing of time is not."""
        return (
            self.log.rows.next_number,
            self.log.amendments,
            *((stream.link, stream.has_ended) for stream in self.streams),
            *(cluster.version for cluster in self.clusters.values()),
        )

    def add_stream(self, address: str, name: str | None = None, *, is_live: bool = True) -> Stream:
        self.streams.append(Stream(self, address, name, is_live))
        return self.streams[-1]

    def add_cluster(self, name: str, wall: float) -> Cluster:
        """Start a source. If its name is taken, it gets a number."""
        numbered = (f"{name}#{number}" for number in count(2))
        if name in self.clusters:
            name = next(candidate for candidate in numbered if candidate not in self.clusters)
        self.clusters[name] = Cluster(name, Exchanges(name, self.log, self.slow_rules), self.peaks, wall)
        return self.clusters[name]

    def tick(self, wall: float) -> None:
        for stream in self.streams:
            stream.tick(wall)

    def aged(self, row: ExchangeRow) -> ExchangeRow:
        """Give an open row its age so far, and say whether that is slow."""
        if row.status != "open":
            return row
        cluster = self.clusters[row.source]
        return cluster.exchanges.aged(row, cluster.clock.now)
