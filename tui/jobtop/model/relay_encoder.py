"""Rewrites accepted events for a relay's viewers or for a recording."""

from collections.abc import Iterator

from jobtop.model.cluster import Cluster
from jobtop.model.fleet import Fleet
from jobtop.model.serialize import history_event_of, source_event_of, to_events
from jobtop.protocol.events import Event, Exchange, History, Recording, SourceEvent, Tick, replace


class RelayEncoder:
    """Gives each outgoing event its cluster's name and time, and each exchange its row's number.

    `epoch` is an id for this run of the relay or recorder. A row's number has meaning only within one epoch.
    """

    def __init__(self, fleet: Fleet, epoch: str) -> None:
        self._fleet = fleet
        self._epoch = epoch
        self._sent_spans = {name: cluster.exchanges.numbering.spans for name, cluster in fleet.clusters.items()}
        """For each cluster that has been introduced, the numbering that readers were last sent."""

    def initial_events(self, state: Fleet, max_rows: int | None = None) -> Iterator[Event]:
        """Return the events that bring a new reader to the state of a snapshot."""
        return (self.stamp(cluster, event) for cluster, event in to_events(state, self._epoch, max_rows))

    def introduce(self, cluster: Cluster) -> list[Event]:
        """Return what must precede a cluster's next event: its opening, a change to its numbering, or nothing."""
        spans, sent = cluster.exchanges.numbering.spans, self._sent_spans.get(cluster.name)
        if spans is sent:
            return []
        self._sent_spans[cluster.name] = spans
        if sent is not None:
            return [self.stamp(cluster, SourceEvent(epoch=self._epoch, first_epochs=spans))]
        opening = (source_event_of(cluster, self._epoch), History(epoch=self._epoch))
        return [self.stamp(cluster, event) for event in opening]

    def is_introduced(self, cluster: Cluster) -> bool:
        """Whether readers have been sent a cluster's opening."""
        return cluster.name in self._sent_spans

    def encode(self, cluster: Cluster, event: Event, seq: int | None) -> Event:
        """Return the event to send for one that was just applied. `seq` is what `Cluster.apply` returned."""
        if isinstance(event, Exchange):
            event = Tick() if seq is None else replace(event, epoch=self._epoch, seq=seq)
        elif isinstance(event, History):
            own = history_event_of(self._fleet, cluster, self._epoch, resends_changes=event.resends_changes)
            event = replace(own, continues=event.continues)
        elif isinstance(event, SourceEvent):
            partial = tuple(sorted(cluster.partial)) if event.link or event.partial is not None else None
            event = replace(event, name=None, partial=partial, epoch=None, first_epochs=None)
        elif isinstance(event, Recording) and event.stage != "clock":
            event = Tick()
        return self.stamp(cluster, event)

    def stamp(self, cluster: Cluster, event: Event) -> Event:
        """Return an event with its cluster's name and present time."""
        # A lone cluster goes without the `source` field, so that a reader's NAME= replaces its name outright.
        streams = self._fleet.streams
        main = streams[0].clusters.get(None) if len(streams) == 1 else None
        source = None if main and main.name == cluster.name else cluster.name
        return replace(event, source=source, at=cluster.clock.now if self._has_time(cluster) else None)

    def _has_time(self, cluster: Cluster) -> bool:
        return cluster.clock.is_set
