"""Encodes the model's state and accepted events as the lines of a recording."""

import secrets
from collections.abc import Iterable, Iterator

import orjson
from msgspec import to_builtins

from jobtop.model.cluster import Cluster
from jobtop.model.fleet import Fleet
from jobtop.model.relay_encoder import RelayEncoder
from jobtop.protocol.events import Event, Exchange, History, Recording, Tick, replace
from jobtop.timing.steps import in_slices

_BEGIN, _END = Recording(stage="begin"), Recording(stage="end")


class RecordingEncoder(RelayEncoder):
    """Makes the events of one recording: what a relay would send, with `recording` markers and slow thresholds."""

    def __init__(self, fleet: Fleet, continues: str | None = None) -> None:
        """`continues` is the id of an earlier recording, of which this makes further parts."""
        super().__init__(fleet, secrets.token_hex(6))
        self._continues = continues
        self._on_machine_time: set[str] = set()

    def opening_events(self, snapshot: Fleet, max_rows: int | None = None) -> Iterator[Event]:
        """Yield the events that start a file from a snapshot of the model."""
        yield from (
            self._with_threshold(event, event.name) if isinstance(event, Exchange) else self._with_id(event)
            for event in self.initial_events(snapshot, max_rows)
        )
        yield from (self._marker(snapshot, cluster, _BEGIN) for cluster in snapshot.clusters.values())

    def events_for(self, cluster: Cluster, event: Event, seq: int | None) -> list[Event]:
        """Return what to write for an event that has just been applied."""
        is_first = not self.is_introduced(cluster)
        events = self.introduce(cluster)
        if is_first:
            events = [*map(self._with_id, events), self._marker(self._fleet, cluster, _BEGIN)]
        if cluster.clock.is_set and cluster.name in self._on_machine_time:
            self._on_machine_time.remove(cluster.name)
            events.append(replace(self._marker(self._fleet, cluster, Recording(stage="clock")), at=None))
        if isinstance(event, Exchange):
            event = self._with_threshold(event, cluster.exchanges.name_of(seq, event))
        events.append(self.encode(cluster, event, seq))
        return events

    def tick_events(self) -> list[Event]:
        """Return a tick for each cluster, so that time passes in a replay while nothing happens."""
        return [self.stamp(cluster, Tick()) for cluster in self._fleet.clusters.values() if self._has_time(cluster)]

    def closing_events(self, end: Recording = _END) -> list[Event]:
        """Return the markers that show a file to be complete."""
        return [self._marker(self._fleet, cluster, end) for cluster in self._fleet.clusters.values()]

    def _with_id(self, event: Event) -> Event:
        return replace(event, continues=self._continues) if isinstance(event, History) else event

    def _with_threshold(self, event: Exchange, name: str | None) -> Exchange:
        """Write the user's slow rules into the events, so that a replay has the same rows as slow."""
        threshold_s = self._fleet.slow_rules.user_threshold(name)
        return event if threshold_s is None else replace(event, slow_after_s=threshold_s)

    def _marker(self, snapshot: Fleet, cluster: Cluster, marker: Recording) -> Event:
        stopped = None if snapshot.stream_of(cluster).is_clock_running(cluster) else True
        return self.stamp(cluster, replace(marker, stopped=stopped))

    def _has_time(self, cluster: Cluster) -> bool:
        """Whether to stamp a cluster's events. One that never sends a `ts` gets this machine's time, to replay by."""
        if cluster.clock.is_set:
            return True
        if cluster.has_data(None):
            self._on_machine_time.add(cluster.name)
        return cluster.name in self._on_machine_time


def encode_lines(events: Iterable[Event]) -> Iterator[bytes]:
    """Yield the events as JSON Lines, many lines at a time."""
    for some_events in in_slices(events):
        yield b"".join([orjson.dumps(event, option=orjson.OPT_APPEND_NEWLINE) for event in to_builtins(some_events)])
