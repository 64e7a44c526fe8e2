"""A copy of the model at one place on the tape, and playing the tape into it."""

from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass

from jobtop.history.event_store import EventBlock, EventStore
from jobtop.model.cluster import Cluster
from jobtop.model.fleet import Fleet
from jobtop.model.snapshot import snapshot_of
from jobtop.model.stream import EventListener
from jobtop.protocol.events import Event, Tick

_STEP_EVENTS = 250

Limits = Mapping[str, float]
"""A moment for every source, each on its own clock."""


@dataclass(eq=False)
class Position:
    fleet: Fleet
    next_numbers: dict[str, int]
    """By source, the number of the first event that is not applied."""

    def copy(self) -> "Position":
        return Position(snapshot_of(self.fleet), dict(self.next_numbers))

    def next_of(self, source: str, tape: EventStore) -> int:
        return self.next_numbers[source] if source in self.next_numbers else tape.first_of(source)[0]

    def leads_to(self, limits: Limits, tape: EventStore) -> bool:
        """Whether playing on from here can give the state at these moments."""
        return all(self.next_of(source, tape) >= tape.start for source in limits) and all(
            tape.moment_of(name, self.next_of(name, tape) - 1, cluster.clock.now) <= limits[name]
            for name, cluster in self.fleet.clusters.items()
        )


def _sets_clock(event: Event, cluster: Cluster) -> bool:
    if isinstance(event, Tick) and event.step_s is not None:
        return True
    return not cluster.clock.is_set and (event.ts is not None or event.at is not None)


class Replayer:
    """Moves a position on, in short steps. If the steps are given up, so must the position be."""

    def __init__(
        self, position: Position, tape: EventStore, live: Fleet, limits: Limits, echo: EventListener | None = None
    ) -> None:
        self._position = position
        self._fleet = position.fleet
        self._tape = tape
        self._live = live
        self._limits = limits
        self._echo = echo
        self._arrived: set[str] = set()

    def play(self, after_block: Callable[[Position], None] = lambda _: None) -> Generator[None, None, None]:
        nexts = self._position.next_numbers = {name: self._position.next_of(name, self._tape) for name in self._limits}
        for block in self._tape.blocks_from(min(nexts.values(), default=0)):
            has_work = self._has_work(block)
            if has_work:
                yield from self._play_block(block)
            if len(self._arrived) == len(nexts):
                break
            nexts.update({name: max(nexts[name], block.end) for name in nexts.keys() - self._arrived})
            if has_work:
                after_block(self._position)
        self._finish()

    def _has_work(self, block: EventBlock) -> bool:
        for name, clock in block.first_clocks.items():
            if self._tape.moment_of(name, block.start, clock) > self._limits[name]:
                self._arrived.add(name)
        return any(self._position.next_numbers[name] < block.end for name in block.first_clocks.keys() - self._arrived)

    def _play_block(self, block: EventBlock) -> Generator[None, None, None]:
        nexts, limits, arrived, clusters = (
            self._position.next_numbers,
            self._limits,
            self._arrived,
            self._fleet.clusters,
        )
        resets = self._tape.resets
        for number, name, clock, event in block.entries():
            if name in arrived or number < nexts[name]:
                continue
            if (self._tape.moment_of(name, number, clock) if name in resets else clock) > limits[name]:
                arrived.add(name)
                nexts[name] = number
                continue
            cluster = clusters.get(name) or self._open_cluster(name, clock)
            # An event that sets the clock must find it as it was.
            if clock > cluster.clock.now and not _sets_clock(event, cluster):
                cluster.clock.now = clock
            # A `ts` that did not move the live clock must not move this one.
            cluster.clock.ceiling = clock
            seq = cluster.apply(event, clock)
            if self._echo is not None:
                self._echo(cluster, event, seq)
            if not number % _STEP_EVENTS:
                self._fleet.registry.trim_logs()
                yield

    def _open_cluster(self, name: str, clock: float) -> Cluster:
        cluster = self._fleet.registry.add(name, clock)
        cluster.is_from_file = self._live.clusters[name].is_from_file
        for stream, live_stream in zip(self._fleet.streams, self._live.streams, strict=True):
            stream.clusters.update({field: cluster for field, own in live_stream.clusters.items() if own.name == name})
        return cluster

    def _finish(self) -> None:
        for name, cluster in self._fleet.clusters.items():
            moment = min(self._limits[name], self._live.clusters[name].clock.now)
            later_steps_s = self._tape.steps_from(name, self._position.next_numbers[name])
            cluster.clock.now = max(cluster.clock.now, moment - later_steps_s)
            cluster.update_activity()
        self._fleet.registry.trim_logs()
        # How the reading itself went is no part of the past.
        for stream, live in zip(self._fleet.streams, self._live.streams, strict=True):
            stream.link, stream.has_ended, stream.accepted = live.link, live.has_ended, live.accepted
