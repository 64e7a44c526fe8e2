"""Seeking: rebuilds the model as it was at an earlier moment.

1. The moment becomes a limit on each cluster's own clock (`clock_skews`).
2. `Seeker` copies the latest position that is within those limits: a keyframe, or one from its cache.
3. `Replayer` applies the stored events from there up to the limits, with `Cluster.apply` as for live events.

A keyframe is a snapshot of the model that the history keeps, about every 50,000 events. The `EventStore` numbers all
events, and keeps each with its cluster's clock at the time. It compresses ("seals") them in blocks, and only those are
replayed, so a seek first seals the newest.

A cluster's clock may have been set back or stepped since an event was stored. `EventStore.resets` lists those times,
and `moment_of` turns a stored clock into a moment on the clock as it now runs. Limits are compared with that moment.
"""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Generator, Mapping, Sequence
from math import inf

from jobtop.history.event_store import EventBlock, EventStore
from jobtop.model.cluster import Cluster
from jobtop.model.fleet import Fleet
from jobtop.model.snapshot import Mutable, snapshot_of
from jobtop.model.stream import EventListener, Stream
from jobtop.protocol.events import Event, Tick

CACHE_EVENTS = 4000
"""The events between two cached positions, unless the cluster is huge."""
_CACHE_INTERVAL_S = 10
"""The least time between two cached positions of the present. In a flood, all would be too recent for a step back."""
_MAX_VISITED = 24
_NEARBY_POSITIONS = 14
_MAX_VISITED_RECORDS = 1_200_000
"""The most records in all the positions that seeks have cached. Each costs about 50 bytes."""
_MIN_SKEW_S = 2
"""The least difference between two clocks that counts, since they advance a second at a time."""
_STEP_EVENTS = 250

Limits = Mapping[str, float]
"""A moment for every cluster, each on its own clock."""


def present_of(live: Fleet) -> float:
    """Return the present. Moments are on the clock of the cluster that is furthest ahead."""
    return max((cluster.clock.now for stream in live.streams for cluster in _clusters_with_time(stream)), default=0)


def clock_skews(live: Fleet) -> dict[str, float]:
    """Return, by cluster, what to add to a moment to put it on that cluster's clock.

    Clocks that run together step back together, however far apart. A stopped one keeps to its own time.
    """
    skews, present = {}, present_of(live)
    for stream in live.streams:
        clusters = _clusters_with_time(stream)
        latest = present if stream.is_live else max((cluster.clock.now for cluster in clusters), default=0)
        for cluster in clusters:
            skew_s = cluster.clock.now - latest
            skews[cluster.name] = skew_s if stream.is_clock_running(cluster) and -skew_s > _MIN_SKEW_S else 0
    return skews


def _clusters_with_time(stream: Stream) -> list[Cluster]:
    """Leave out the clusters of a file that has no times."""
    return [cluster for cluster in stream.clusters.values() if stream.is_live or cluster.clock.is_set]


class Keyframe(ABC):
    """A state of the model that a seek can start from, in memory or on disk."""

    next_numbers: dict[str, int]
    """By cluster, the number of the first event that is not applied."""

    @property
    @abstractmethod
    def clocks(self) -> Mapping[str, float]:
        """The time of each of its clusters."""

    @abstractmethod
    def copy(self) -> "Position":
        """Return a position that can be replayed without changing this."""

    @property
    def progress(self) -> int:
        """A number that grows as events are applied."""
        return sum(self.next_numbers.values())

    def next_of(self, name: str, events: EventStore) -> int:
        """Return where replay goes on for a cluster, which this position need not have yet."""
        return self.next_numbers[name] if name in self.next_numbers else events.first_event(name).number

    def leads_to(self, limits: Limits, events: EventStore) -> bool:
        """Whether replaying from here can give the state at these limits."""
        if any(self.next_of(name, events) < events.start for name in limits):
            return False  # The events that follow it have been dropped.
        # Replay only goes forward, so no cluster may be past its limit already.
        return all(
            events.moment_of(name, self.next_of(name, events) - 1, clock) <= limits[name]
            for name, clock in self.clocks.items()
        )


class Position(Keyframe):
    """A snapshot of the model, and how far through the event store it is."""

    def __init__(self, fleet: Fleet, next_numbers: dict[str, int]) -> None:
        self.fleet = fleet
        self.next_numbers = next_numbers

    @classmethod
    def at_end(cls, live: Fleet, events: EventStore) -> "Position":
        """Return the position of the live model, all of whose events must be in sealed blocks."""
        return cls(snapshot_of(live), dict.fromkeys(live.clusters, events.end))

    @property
    def clocks(self) -> Mapping[str, float]:
        return {name: cluster.clock.now for name, cluster in self.fleet.clusters.items()}

    def copy(self) -> "Position":
        return Position(snapshot_of(self.fleet), dict(self.next_numbers))


def _cache_events(fleet: Fleet) -> int:
    return max(CACHE_EVENTS, fleet.record_count // 8)


class Seeker(Mutable):
    """Finds the position at a moment. It caches a few just behind the present and the user, to make a step quick."""

    def __init__(self, live: Fleet, events: EventStore) -> None:
        self._live = live
        self._events = events
        self._recent: deque[Position] = deque(maxlen=2)
        """The positions that were cached as live events came."""
        self._visited: deque[Position] = deque()
        """The positions that were cached during earlier seeks."""
        self._reached: deque[Position] = deque(maxlen=2)
        """Where the last seeks ended. Playing goes on from there, and a step goes to one that was made ahead of it."""
        self._last_cached_number = self._last_keyframe_number = 0
        self._last_cached_moment = 0.0

    def seek(self, moment: float, keyframes: Sequence[Keyframe]) -> Generator[None, None, Position]:
        """Rebuild the model as it was after all events up to a moment, yielding between short steps."""
        limits = self._limits(moment)
        nearest = self._nearest(limits, keyframes)
        # Positions far from here share no records with this one, and each would hold a whole model.
        reach = _NEARBY_POSITIONS * _cache_events(self._live) * len(limits)
        self._visited = deque(each for each in self._visited if abs(each.progress - nearest.progress) <= reach)
        position = nearest.copy()
        cached_progress = position.progress

        def cache_if_due() -> None:
            nonlocal cached_progress
            if position.progress - cached_progress >= _cache_events(position.fleet) * len(limits):
                cached_progress = position.progress
                self._visited.append(position.copy())
                while len(self._visited) > min(_MAX_VISITED, _MAX_VISITED_RECORDS / (position.fleet.record_count or 1)):
                    self._visited.popleft()

        yield from Replayer(position, self._events, self._live, limits).replay(after_block=cache_if_due)
        if position.progress > cached_progress:
            self._reached.append(position.copy())
        return position

    def span_around(self, moment: float, event_count: int, keyframes: Sequence[Keyframe]) -> tuple[float, float]:
        """Return the moments that are up to about this many events before and after a moment."""
        events, skews = self._events, clock_skews(self._live)
        nearest = self._nearest(self._limits(moment), keyframes)
        first = min(nearest.next_numbers.values(), default=0)
        before: list[tuple[int, float]] = []
        passed_number, end = inf, present_of(self._live)
        for block in events.blocks_from(first - event_count):
            clocks = ((name, clock) for name, clock in block.first_clocks.items() if name in skews)
            begins = max((events.moment_of(name, block.start, at) - skews[name] for name, at in clocks), default=0)
            if begins <= moment:
                before.append((block.start, begins))
            elif block.end > (passed_number := min(passed_number, block.start)) + event_count:
                end = begins
                break
        earliest = min(passed_number, events.end) - event_count
        return min((begins for number, begins in before if number >= earliest), default=moment), max(moment, end)

    def replay(self, position: Position, until: float, listener: EventListener) -> Generator[None, None, None]:
        """Move a position on to a later moment, and pass each event on the way to a listener."""
        limits = self._limits(until if until < present_of(self._live) else inf)
        return Replayer(position, self._events, self._live, limits, listener).replay()

    def cache_present_if_due(self) -> None:
        """Cache the live model's position, if enough events and time have passed. Call just after a block is sealed."""
        if self._events.end - self._last_cached_number < _cache_events(self._live):
            return
        present = present_of(self._live)
        if present - self._last_cached_moment >= _CACHE_INTERVAL_S:
            self._last_cached_number, self._last_cached_moment = self._events.end, present
            self._recent.append(Position.at_end(self._live, self._events))

    def on_keyframe(self) -> None:
        """Count from a keyframe that has just been added, since that serves as a cached position."""
        if self._last_cached_number == self._last_keyframe_number:
            # None has been cached for a whole interval, so these are old, and hold records that nothing else needs.
            self._recent.clear()
        self._last_cached_number = self._last_keyframe_number = self._events.end
        self._last_cached_moment = present_of(self._live)

    def clear_visited(self) -> None:
        """Drop the positions that earlier seeks cached."""
        self._visited.clear()
        self._reached.clear()

    def _nearest(self, limits: Limits, keyframes: Sequence[Keyframe]) -> Keyframe:
        """Return the latest state that is within the limits. Of equal ones, that is one in memory."""
        candidates = sorted(
            [*keyframes, *self._recent, *self._visited, *self._reached], key=lambda candidate: candidate.progress
        )
        return next((each for each in reversed(candidates) if each.leads_to(limits, self._events)), keyframes[0])

    def _limits(self, moment: float) -> Limits:
        self._events.seal()
        skews = clock_skews(self._live)
        # A cluster that has no times has no limit.
        return {name: moment + skews.get(name, inf) for name in self._events.cluster_names}


class Replayer:
    """Applies stored events to a position, up to some limits. If the replay is abandoned, so must the position be."""

    def __init__(
        self, position: Position, events: EventStore, live: Fleet, limits: Limits, listener: EventListener | None = None
    ) -> None:
        self._position = position
        self._fleet = position.fleet
        self._events = events
        self._live = live
        self._limits = limits
        self._listener = listener
        self._at_limit: set[str] = set()
        """The clusters whose next event is past their limit."""

    def replay(self, after_block: Callable[[], None] = lambda: None) -> Generator[None, None, None]:
        """Apply the events, yielding between short steps. The position may be copied in `after_block`."""
        next_numbers = {name: self._position.next_of(name, self._events) for name in self._limits}
        self._position.next_numbers = next_numbers
        for block in self._events.blocks_from(min(next_numbers.values(), default=0)):
            # A block lists the clock at each cluster's first event in it, so most need not be decompressed.
            for name, clock in block.first_clocks.items():
                if self._events.moment_of(name, block.start, clock) > self._limits[name]:
                    self._at_limit.add(name)
            is_needed = any(next_numbers[name] < block.end for name in block.first_clocks.keys() - self._at_limit)
            if is_needed:
                yield from self._replay_block(block)
            if len(self._at_limit) == len(next_numbers):
                break
            for name in next_numbers.keys() - self._at_limit:
                next_numbers[name] = max(next_numbers[name], block.end)
            if is_needed:
                after_block()
        self._finish()

    def _replay_block(self, block: EventBlock) -> Generator[None, None, None]:
        next_numbers, limits, at_limit = self._position.next_numbers, self._limits, self._at_limit
        clusters, resets = self._fleet.clusters, self._events.resets
        for number, name, clock, event in block.entries():
            if name in at_limit or number < next_numbers[name]:
                continue
            moment = self._events.moment_of(name, number, clock) if name in resets else clock
            if moment > limits[name]:
                at_limit.add(name)
                next_numbers[name] = number
                continue
            cluster = clusters.get(name) or self._open_cluster(name, clock)
            # An event that sets the clock must find it as it was.
            if clock > cluster.clock.now and not _sets_clock(event, cluster):
                cluster.clock.now = clock
            # A `ts` that did not move the live clock must not move this one.
            cluster.clock.ceiling = clock
            seq = cluster.apply(event, clock)
            if self._listener is not None:
                self._listener(cluster, event, seq)
            if number % _STEP_EVENTS == 0:
                self._fleet.registry.trim_logs()
                yield

    def _open_cluster(self, name: str, clock: float) -> Cluster:
        cluster = self._fleet.registry.add(name, clock)
        cluster.is_from_file = self._live.clusters[name].is_from_file
        for stream, live_stream in zip(self._fleet.streams, self._live.streams, strict=True):
            stream.clusters.update({field: cluster for field, own in live_stream.clusters.items() if own.name == name})
        return cluster

    def _finish(self) -> None:
        """Advance each clock from its last event to its limit."""
        for name, cluster in self._fleet.clusters.items():
            moment = min(self._limits[name], self._live.clusters[name].clock.now)
            # The limit is on the clock as it now runs, and this position is from before any later steps of that clock.
            later_steps_s = self._events.clock_steps_since(name, self._position.next_numbers[name])
            cluster.clock.now = max(cluster.clock.now, moment - later_steps_s)
            cluster.update_activity()
        self._fleet.registry.trim_logs()
        # The state of the connection itself is not rewound.
        for stream, live in zip(self._fleet.streams, self._live.streams, strict=True):
            stream.link, stream.has_ended, stream.accepted = live.link, live.has_ended, live.accepted


def _sets_clock(event: Event, cluster: Cluster) -> bool:
    if isinstance(event, Tick) and event.step_s is not None:
        return True
    return not cluster.clock.is_set and (event.ts is not None or event.at is not None)
