"""Keeps the recent past within a memory budget: a keyframe now and then, and the events in between."""

from collections import deque
from collections.abc import Generator, Sequence
from typing import Any

from jobtop.history.event_store import EventBlock, EventStore, SavedBlocks, SavedClocks
from jobtop.history.keyframes import chunks_only_in, compress_chunk, own_bytes, shrink
from jobtop.history.seek import Keyframe, Position, Seeker, clock_skews, present_of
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
        self._saved_keyframes: list[Keyframe] = []
        """The keyframes in a recording's index. They come before the others, and are outside the budget."""
        self._not_before = 0.0
        self._keyframes = deque([Position(snapshot_of(live), next_numbers={})])
        self._keyframe_bytes = deque([0])
        self._uncompressed: list[Chunk[Any]] = []
        """The last keyframe but one's chunks that are still to compress. All at once would hold up a key."""
        self._last_keyframe_number = 0
        self.is_complete = True
        """Whether nothing has been dropped to stay within the budget."""

    @property
    def size_bytes(self) -> int:
        """An estimate of the memory that the budget counts."""
        return self._events.size_bytes + sum(self._keyframe_bytes)

    @property
    def end(self) -> float:
        """The present. Moments are on the clock of the cluster that is furthest ahead."""
        return present_of(self.live)

    @property
    def start(self) -> float:
        """The earliest moment that can be shown."""
        skews, events = clock_skews(self.live), self._events
        if events.start == 0:
            start = min((events.first_event(name).moment - skew_s for name, skew_s in skews.items()), default=0)
        else:
            clocks = (self._saved_keyframes or self._keyframes)[0].clocks
            starts = (
                events.moment_of(name, events.start - 1, clocks[name]) - skews[name]
                for name in clocks.keys() & skews.keys()
            )
            start = max(starts, default=self.end)
        return max(start, self._not_before)

    def append(self, cluster: Cluster, event: Event, seq: int | None) -> None:
        """Store an event that the live model has just applied. This is an `EventListener`."""
        if self._events.add(cluster, event):
            self._after_block()

    def seek(self, moment: float) -> Generator[None, None, Position]:
        """Rebuild the model as it was after all events up to a moment, in short steps. Too early means `start`."""
        return (yield from self._seeker.seek(max(moment, self.start), self._all_keyframes()))

    def span_around(self, moment: float, event_count: int) -> tuple[float, float]:
        """Return the moments that are up to about this many events before and after a moment."""
        start, end = self._seeker.span_around(max(moment, self.start), event_count, self._all_keyframes())
        return max(start, self.start), end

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

    def add_keyframe(self) -> None:
        """Keep the present state, so that no seek to a later moment replays what came before."""
        self._events.seal()
        self._add_keyframe()

    # For a recording's index.

    @property
    def event_count(self) -> int:
        """How many events there have been, apart from the last few."""
        return self._events.end

    def to_save(self, number: int) -> tuple[list[EventBlock], SavedClocks]:
        """Return all events from a number on, and what `restore` needs with them."""
        self._events.seal()
        return list(self._events.blocks_from(number)), self._events.saved_clocks

    def on_saved(self, blocks: SavedBlocks, keyframe: Keyframe) -> None:
        """Put what has been saved, up to the present, in the place of what is in memory."""
        self._events.replace_blocks(blocks)
        self._continue_from_saved([keyframe])

    def restore(
        self,
        blocks: Sequence[SavedBlocks],
        keyframes: Sequence[Keyframe],
        record: SavedClocks,
        first: int,
        not_before: float,
    ) -> None:
        """Begin with a saved past from event number `first`. The live model must have been given its last state."""
        self._events.restore(list(blocks), first, record)
        self._not_before = not_before
        self._continue_from_saved(keyframes)

    def _continue_from_saved(self, saved: Sequence[Keyframe]) -> None:
        if not self._saved_keyframes and self._events.start == 0:
            # The first seek starts from the empty model.
            self._saved_keyframes.append(self._keyframes[0])
        self._saved_keyframes += saved
        self._keyframes, self._keyframe_bytes = deque([Position.at_end(self.live, self._events)]), deque([0])
        self._uncompressed.clear()
        self._last_keyframe_number = self._events.end

    def _all_keyframes(self) -> list[Keyframe]:
        return [*self._saved_keyframes, *self._keyframes]

    def _after_block(self) -> None:
        self._compress_chunks(_CHUNKS_AT_ONCE)
        is_due = self._events.end - self._last_keyframe_number >= max(KEYFRAME_EVENTS, self.live.record_count)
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
        self.is_complete = False
        self._saved_keyframes.clear()
        self._keyframes.popleft()
        self._keyframe_bytes.popleft()
        if len(self._keyframes) == 1:
            self._uncompressed.clear()
        self._events.drop_before(min(self._keyframes[0].next_numbers.values()))
