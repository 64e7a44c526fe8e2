"""The clusters by name, and what they share."""

from itertools import count
from typing import Any

from jobtop.model.boundedlog.log import BoundedLog
from jobtop.model.cluster import Cluster
from jobtop.model.exchanges.log import ExchangeLog
from jobtop.model.exchanges.slow_thresholds import SlowRules
from jobtop.model.exchanges.tracker import ExchangeTracker
from jobtop.model.nodes import Peaks
from jobtop.model.snapshot import Mutable


class ClusterRegistry(Mutable):
    """The clusters by name, with their shared exchange log and combined peaks.

    It is apart from `Fleet` so that streams can hold it without a reference cycle. With one, a dropped snapshot would
    wait for the garbage collector.
    """

    def __init__(self, keep: int, slow_rules: SlowRules) -> None:
        self.clusters: dict[str, Cluster] = {}
        self.log = ExchangeLog(keep)
        self.peaks = Peaks()
        self._slow_rules = slow_rules

    @property
    def logs(self) -> tuple[BoundedLog[Any], ...]:
        """Every bounded log of the model. A new one is listed here, and nowhere else."""
        return (self.log,)

    def trim_logs(self) -> None:
        """Bring each bounded log within its bound. Called after each batch."""
        for log in self.logs:
            log.trim()

    def add(self, name: str, wall: float) -> Cluster:
        """Create a cluster. If its name is taken, it gets a number."""
        numbered = (f"{name}#{number}" for number in count(2))
        if name in self.clusters:
            name = next(candidate for candidate in numbered if candidate not in self.clusters)
        self.clusters[name] = Cluster(name, ExchangeTracker(name, self.log, self._slow_rules), self.peaks, wall)
        return self.clusters[name]
