"""Any recent moment, within a memory budget: a copy of the model now and then, and the events in between."""

from collections import deque
from collections.abc import Generator
from math import inf

from jobtop.history.event_store import EventStore
from jobtop.history.keyframes import chunks_only_in, compress_chunk, own_bytes, shrink
from jobtop.history.seek import Limits, Position, Replayer
from jobtop.model.boundedlog.chunk import Chunk
from jobtop.model.cluster import Cluster
from jobtop.model.fleet import Fleet
from jobtop.model.snapshot import Mutable, snapshot_of
from jobtop.model.stream import EventListener, Stream
from jobtop.protocol.events import Event

LIVE_BUDGET_BYTES = 26 * 2**20
FILE_BUDGET_BYTES = 400 * 2**20
KEYFRAME_EVENTS = 50_000
"""Between the copies that are kept, and so the most that a seek replays, unless the cluster is huge."""
STONE_EVENTS = 4000
"""Between stepping stones: short-lived copies, just behind the present and the user, which make a step quick."""
_MOST_STONE_RECORDS = 40_000
_CHUNKS_AT_ONCE = 8
_LEAST_STONE_S = 10
_LEAST_SKEW_S = 2
"""Clocks run on a second at a time, so two that differ by less tell the same time."""


def _timed(stream: Stream) -> list[Cluster]:
    """Return the sources that have a place in time."""
    return [cluster for cluster in stream.clusters.values() if stream.is_live or cluster.clock.is_set]


class FleetHistory(Mutable):
    def __init__(self, live: Fleet, budget_bytes: int | None = None) -> None:
        self.live = live
        self.is_replay = not any(stream.is_live for stream in live.streams)
        default_bytes = FILE_BUDGET_BYTES if self.is_replay else LIVE_BUDGET_BYTES
        self._budget_bytes = default_bytes if budget_bytes is None else budget_bytes
        self._tape = EventStore()
        self._keyframes = deque([Position(snapshot_of(live), {})])
        self._keyframe_bytes = deque([0])
        self._uncompressed: list[Chunk] = []
        """Of the last keyframe but one. To compress them all at once would hold up a key."""
        self._recent_stones: deque[Position] = deque(maxlen=2)
        self._visited_stones: deque[Position] = deque(maxlen=24)
        self._last_keyframe = self._last_stone = 0
        self._last_stone_at = 0.0

    @property
    def size_bytes(self) -> int:
        return self._tape.size_bytes + sum(self._keyframe_bytes)

    @property
    def is_complete(self) -> bool:
        """Whether nothing has been dropped."""
        return self._tape.start == 0

    @property
    def end(self) -> float:
        """The present. Moments are on the clock of the source that is furthest ahead."""
        return max((cluster.clock.now for stream in self.live.streams for cluster in _timed(stream)), default=0)

    @property
    def start(self) -> float:
        """The earliest moment that can be shown."""
        skews, tape, oldest = self._skews(), self._tape, self._keyframes[0].fleet.clusters
        if self.is_complete:
            return min((tape.first_of(name)[1] - skew for name, skew in skews.items()), default=0)
        timed = [name for name in oldest if name in skews]
        return max((tape.moment_of(n, tape.start - 1, oldest[n].clock.now) - skews[n] for n in timed), default=self.end)

    def append(self, cluster: Cluster, event: Event, seq: int | None) -> None:
        """Take in an event that the live model has just applied."""
        if self._tape.add(cluster, event):
            self._keep_up()

    def seek(self, moment: float) -> Generator[None, None, Position]:
        """Rebuild the model as it was after all events up to a moment, in short steps. Too early means `start`."""
        limits = self._limits(max(moment, self.start))
        position = self._nearest(limits).copy()
        laid_at = sum(position.next_numbers.values())

        def lay_stone(reached: Position) -> None:
            nonlocal laid_at
            progress = sum(reached.next_numbers.values())
            if progress - laid_at >= STONE_EVENTS * len(limits) and reached.fleet.record_count <= _MOST_STONE_RECORDS:
                laid_at = progress
                self._visited_stones.append(reached.copy())

        yield from Replayer(position, self._tape, self.live, limits).play(lay_stone)
        return position

    def replay(self, position: Position, until: float, echo: EventListener) -> Generator[None, None, None]:
        return Replayer(position, self._tape, self.live, self._limits(until if until < self.end else inf), echo).play()

    def snapshot(self) -> "FleetHistory":
        """Return a copy that later events do not change, which another thread may use."""
        self._tape.seal()
        return snapshot_of(self)

    def clear_seek_cache(self) -> None:
        self._visited_stones.clear()

    def _skews(self) -> dict[str, float]:
        """Clocks that run together step back together, however far apart. A stopped one keeps to its own time."""
        skews, end = {}, self.end
        for stream in self.live.streams:
            clusters = _timed(stream)
            ahead = end if stream.is_live else max((cluster.clock.now for cluster in clusters), default=0)
            for cluster in clusters:
                skew_s = cluster.clock.now - ahead
                skews[cluster.name] = skew_s if stream.is_clock_running(cluster) and -skew_s > _LEAST_SKEW_S else 0
        return skews

    def _limits(self, moment: float) -> Limits:
        self._tape.seal()
        skews = self._skews()
        return {name: moment + skews.get(name, inf) for name in self._tape.firsts}

    def _nearest(self, limits: Limits) -> Position:
        positions = [*self._keyframes, *self._recent_stones, *self._visited_stones]
        usable = (position for position in positions if position.leads_to(limits, self._tape))
        return max(usable, key=lambda position: sum(position.next_numbers.values()), default=self._keyframes[0])

    def _keep_up(self) -> None:
        end, records = self._tape.end, self.live.record_count
        self._compress(_CHUNKS_AT_ONCE)
        is_over = self.size_bytes > self._budget_bytes
        if end - self._last_keyframe >= max(KEYFRAME_EVENTS, 2 * records) or (is_over and len(self._keyframes) == 1):
            self._add_keyframe()
        elif end - self._last_stone >= STONE_EVENTS and records <= _MOST_STONE_RECORDS and self._wants_stone():
            self._last_stone, self._last_stone_at = end, self.end
            self._recent_stones.append(self._here())
        while self.size_bytes > self._budget_bytes and len(self._keyframes) > 1:
            self._keyframes.popleft()
            self._keyframe_bytes.popleft()
            if len(self._keyframes) == 1:
                self._uncompressed.clear()
            self._tape.drop_before(min(self._keyframes[0].next_numbers.values()))

    def _compress(self, count: int) -> None:
        for _ in range(min(count, len(self._uncompressed))):
            self._keyframe_bytes[-2] += compress_chunk(self._uncompressed.pop())

    def _wants_stone(self) -> bool:
        # In a flood, stones this close together would all be too recent for the first step back.
        return not self.is_replay and self.end - self._last_stone_at >= _LEAST_STONE_S

    def _add_keyframe(self) -> None:
        self._compress(len(self._uncompressed))
        keyframe = self._here()
        self._uncompressed = chunks_only_in(self._keyframes[-1].fleet, keyframe.fleet)
        self._keyframe_bytes[-1] = shrink(self._keyframes[-1].fleet, keyframe.fleet)
        self._keyframes.append(keyframe)
        self._keyframe_bytes.append(own_bytes(keyframe.fleet))
        self._last_keyframe = self._last_stone = self._tape.end
        if self.live.record_count > _MOST_STONE_RECORDS:
            self._recent_stones.clear()

    def _here(self) -> Position:
        return Position(snapshot_of(self.live), dict.fromkeys(self.live.clusters, self._tape.end))
