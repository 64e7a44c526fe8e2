"""Keeps the recent past within a memory budget: a keyframe now and then, and the events in between."""

from collections import deque
from collections.abc import Generator
from typing import Any

from jobtop.history.event_store import EventStore
from jobtop.history.keyframes import chunks_only_in, compress_chunk, own_bytes, shrink
from jobtop.history.seek import Position, Seeker, clock_skews, present_of
from jobtop.model.boundedlog.chunk import Chunk
from jobtop.model.cluster import Cluster
from jobtop.model.fleet import Fleet
from jobtop.model.snapshot import Mutable, snapshot_of
from jobtop.model.stream import EventListener
from jobtop.protocol.events import Event

LIVE_BUDGET_BYTES = 26 * 2**20
FILE_BUDGET_BYTES = 400 * 2**20
KEYFRAME_EVENTS = 50_000
"""The events between two keyframes, and so the most that a seek replays, unless the cluster is huge."""
_CHUNKS_AT_ONCE = 8


class FleetHistory(Mutable):
    """The recent past of a fleet, any moment of which can be rebuilt. Past the budget, the oldest is dropped."""

    def __init__(self, live: Fleet, budget_bytes: int | None = None) -> None:
        self.live = live
        self.is_replay = not any(stream.is_live for stream in live.streams)
        """Whether every stream is a file."""
        default_bytes = FILE_BUDGET_BYTES if self.is_replay else LIVE_BUDGET_BYTES
        self._budget_bytes = default_bytes if budget_bytes is None else budget_bytes
        self._events = EventStore()
        self._seeker = Seeker(live, self._events)
        self._keyframes = deque([Position(snapshot_of(live), next_numbers={})])
        self._keyframe_bytes = deque([0])
        self._uncompressed: list[Chunk[Any]] = []
        """Chunks of the last keyframe but one. To compress them all at once would hold up a key."""
        self._last_keyframe_number = 0

    @property
    def size_bytes(self) -> int:
        """An estimate of the memory that the budget counts."""
        return self._events.size_bytes + sum(self._keyframe_bytes)

    @property
    def is_complete(self) -> bool:
        """Whether nothing has been dropped."""
        return self._events.start == 0

    @property
    def end(self) -> float:
        """The present. Moments are on the clock of the cluster that is furthest ahead."""
        return present_of(self.live)

    @property
    def start(self) -> float:
        """The earliest moment that can be shown."""
        skews, events = clock_skews(self.live), self._events
        if self.is_complete:
            return min((events.first_event(name).moment - skew_s for name, skew_s in skews.items()), default=0)
        starts = [
            events.moment_of(name, events.start - 1, cluster.clock.now) - skews[name]
            for name, cluster in self._keyframes[0].fleet.clusters.items()
            if name in skews
        ]
        return max(starts, default=self.end)

    def append(self, cluster: Cluster, event: Event, seq: int | None) -> None:
        """Store an event that the live model has just applied. This is an `EventListener`."""
        if self._events.add(cluster, event):
            self._after_block()

    def seek(self, moment: float) -> Generator[None, None, Position]:
        """Rebuild the model as it was after all events up to a moment, in short steps. Too early means `start`."""
        return (yield from self._seeker.seek(max(moment, self.start), self._keyframes))

    def replay(self, position: Position, until: float, listener: EventListener) -> Generator[None, None, None]:
        """Move a position on to a later moment in short steps, and pass each event on the way to a listener."""
        return self._seeker.replay(position, until, listener)

    def snapshot(self) -> "FleetHistory":
        """Return a copy that later events do not change, which another thread may use."""
        self._events.seal()
        return snapshot_of(self)

    def clear_seek_cache(self) -> None:
        """Free what earlier seeks cached, once the user is back in the present."""
        self._seeker.clear_visited()

    def _after_block(self) -> None:
        self._compress_chunks(_CHUNKS_AT_ONCE)
        is_due = self._events.end - self._last_keyframe_number >= max(KEYFRAME_EVENTS, 2 * self.live.record_count)
        # Events can be dropped only up to a later keyframe.
        is_needed = self.size_bytes > self._budget_bytes and len(self._keyframes) == 1
        if is_due or is_needed:
            self._add_keyframe()
        elif not self.is_replay:
            self._seeker.cache_present_if_due()
        while self.size_bytes > self._budget_bytes and len(self._keyframes) > 1:
            self._drop_oldest_keyframe()

    def _compress_chunks(self, count: int) -> None:
        for _ in range(min(count, len(self._uncompressed))):
            self._keyframe_bytes[-2] += compress_chunk(self._uncompressed.pop())

    def _add_keyframe(self) -> None:
        self._compress_chunks(len(self._uncompressed))
        keyframe = Position.at_end(self.live, self._events)
        self._uncompressed = chunks_only_in(self._keyframes[-1].fleet, keyframe.fleet)
        self._keyframe_bytes[-1] = shrink(self._keyframes[-1].fleet, keyframe.fleet)
        self._keyframes.append(keyframe)
        self._keyframe_bytes.append(own_bytes(keyframe.fleet))
        self._last_keyframe_number = self._events.end
        self._seeker.on_keyframe()

    def _drop_oldest_keyframe(self) -> None:
        self._keyframes.popleft()
        self._keyframe_bytes.popleft()
        if len(self._keyframes) == 1:
            self._uncompressed.clear()
        self._events.drop_before(min(self._keyframes[0].next_numbers.values()))
