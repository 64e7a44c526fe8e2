"""Accepted events as a relay or a recording passes them on: named, numbered, and stamped with their source's clock."""

from collections.abc import Iterator

from msgspec.structs import replace

from jobtop.model.cluster import Cluster
from jobtop.model.events import Event, Exchange, History, Recording, SourceEvent, Tick
from jobtop.model.fleet import Fleet
from jobtop.model.restate import history_of, introduction, restate


class Stamper:
    def __init__(self, fleet: Fleet, epoch: str) -> None:
        self._fleet = fleet
        self._epoch = epoch
        self._introduced = set(fleet.clusters)

    def welcome(self, state: Fleet) -> Iterator[Event]:
        """Restate a checkpoint of the model, for a reader that joins there."""
        return (self.stamp(cluster, event) for cluster, event in restate(state, self._epoch))

    def introduce(self, cluster: Cluster) -> list[Event]:
        """Return what must precede a source's first event, or nothing if that is past."""
        if cluster.name in self._introduced:
            return []
        self._introduced.add(cluster.name)
        return [self.stamp(cluster, introduction(cluster)), self.stamp(cluster, History(epoch=self._epoch))]

    def pass_on(self, cluster: Cluster, event: Event, seq: int | None) -> Event:
        """Take an event that has just been applied, and what `Cluster.apply` returned."""
        if isinstance(event, Exchange):
            event = Tick() if seq is None else replace(event, epoch=self._epoch, seq=seq)
        elif isinstance(event, History):
            event = history_of(self._fleet, cluster, self._epoch)
        elif isinstance(event, SourceEvent):
            event = replace(event, name=None)
        elif isinstance(event, Recording) and event.stage != "clock":
            event = Tick()
        return self.stamp(cluster, event)

    def stamp(self, cluster: Cluster, event: Event) -> Event:
        # A lone source goes without the `source` field, so that a reader's NAME= replaces its name outright.
        streams = self._fleet.streams
        main = streams[0].clusters.get(None) if len(streams) == 1 else None
        source = None if main and main.name == cluster.name else cluster.name
        return replace(event, source=source, at=cluster.clock.now if self._has_time(cluster) else None)

    def _has_time(self, cluster: Cluster) -> bool:
        return cluster.clock.is_set
