"""Stores every accepted event with its cluster's clock, numbered from 0 and compressed in blocks."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple, Protocol

from msgspec import Struct, msgpack

from jobtop.model.cluster import Cluster
from jobtop.model.compression import compress, decompress
from jobtop.model.snapshot import Mutable
from jobtop.protocol.events import Event, Tick

BLOCK_EVENTS = 1000
_BLOCK_OVERHEAD_BYTES = 400
_MAX_RESETS = 100


class _Columns(Struct):
    """The contents of a block as they are encoded."""

    sources: list[str]
    clocks: list[float]
    events: list[Event]


class _OpenBlock(Mutable):
    """The newest events, which are not in a block yet."""

    __slots__ = ("clocks", "events", "sources")

    def __init__(self) -> None:
        self.sources: list[str] = []
        self.clocks: list[float] = []
        self.events: list[Event] = []


class ClockReset(NamedTuple):
    """An event that set a cluster's clock to something other than the passing of time."""

    number: int
    clock: float
    step_s: float
    """How far the source's own clock stepped; 0 if ours was merely wrong."""


class FirstEvent(NamedTuple):
    """Where a cluster's events begin."""

    number: int
    """An event number at or before that of its first event."""
    moment: float


class EventBlock(NamedTuple):
    """The compressed events numbered from `start` up to, but not including, `end`."""

    start: int
    end: int
    first_clocks: dict[str, float]
    """The clock at each cluster's first event in the block."""
    data: bytes

    def entries(self) -> Iterator[tuple[int, str, float, Event]]:
        """Yield each event's number, its cluster's name and clock, and the event."""
        columns = msgpack.decode(decompress(self.data), type=_Columns)
        return zip(range(self.start, self.end), columns.sources, columns.clocks, columns.events, strict=True)


class SavedBlocks(Protocol):
    """A run of blocks that is kept on disk."""

    @property
    def end(self) -> int:
        """The number just after its last event."""

    def blocks(self) -> Iterable[EventBlock]:
        """Read the blocks from disk."""


class SavedClocks(NamedTuple):
    """The clocks and resets that an `EventStore` keeps beside its events, as an index saves them."""

    firsts: dict[str, tuple[int, float]]
    clocks: dict[str, float]
    resets: dict[str, tuple[ClockReset, ...]]


class EventStore(Mutable):
    """The events of the recent past, in the order in which they were applied."""

    COPY_DEPTHS = (("_blocks", 1), ("_saved", 1))

    def __init__(self) -> None:
        self.start = 0
        """The number of the oldest event that is kept."""
        self.end = 0
        """The number of the first event that is not in a block yet."""
        self.size_bytes = 0
        self._firsts: dict[str, tuple[int, float]] = {}
        """For each cluster, its first block's start and its first clock."""
        self._saved: list[SavedBlocks] = []
        """The blocks on disk, which come before `_blocks`."""
        self._blocks: deque[EventBlock] = deque()
        self._open = _OpenBlock()
        self._clocks: dict[str, float] = {}
        """For each cluster, the clock of its last event."""
        self.resets: dict[str, tuple[ClockReset, ...]] = {}
        """For each cluster whose clock was set back or stepped, those times in order."""

    @property
    def cluster_names(self) -> list[str]:
        """The clusters that have had an event in a sealed block."""
        return list(self._firsts)

    @property
    def saved_clocks(self) -> SavedClocks:
        """What must be saved with the blocks, for `restore`."""
        return SavedClocks(self._firsts, self._clocks, self.resets)

    def restore(self, saved: list[SavedBlocks], start: int, record: SavedClocks) -> None:
        """Go on from saved blocks, whose first event has the number `start`. The store must be empty."""
        self._saved, self.start, self.end = saved, start, saved[-1].end
        self._firsts, self._clocks, self.resets = record

    def replace_blocks(self, saved: SavedBlocks) -> None:
        """Free the memory of all blocks, which have been saved."""
        self._saved.append(saved)
        self._blocks.clear()
        self.size_bytes = 0

    def add(self, cluster: Cluster, event: Event) -> bool:
        """Store an event that has just been applied. Return whether it filled a block."""
        columns, name, now = self._open, cluster.name, cluster.clock.now
        step_s = (event.step_s or 0) if type(event) is Tick else 0
        if step_s or now < self._clocks.get(name, now):
            earlier = [reset for reset in self.resets.get(name, ()) if reset.number >= self.start]
            self.resets[name] = (*earlier[-_MAX_RESETS:], ClockReset(self.end + len(columns.events), now, step_s))
        self._clocks[name] = now
        columns.sources.append(name)
        columns.clocks.append(now)
        columns.events.append(event)
        if len(columns.events) < BLOCK_EVENTS:
            return False
        self.seal()
        return True

    def seal(self) -> None:
        """Put the newest events, if there are any, in a block."""
        columns, self._open = self._open, _OpenBlock()
        if not columns.events:
            return
        first_clocks = {name: columns.clocks[columns.sources.index(name)] for name in set(columns.sources)}
        for name, clock in first_clocks.items():
            self._firsts.setdefault(name, (self.end, clock))
        data = compress(msgpack.encode(_Columns(columns.sources, columns.clocks, columns.events)))
        self._blocks.append(EventBlock(self.end, self.end + len(columns.events), first_clocks, data))
        self.end += len(columns.events)
        self.size_bytes += len(data) + _BLOCK_OVERHEAD_BYTES

    def drop_before(self, number: int) -> None:
        """Drop the blocks that end at or before this number."""
        while self._blocks and self._blocks[0].end <= number:
            self.size_bytes -= len(self._blocks.popleft().data) + _BLOCK_OVERHEAD_BYTES
        self._saved = [saved for saved in self._saved if saved.end > number]
        self.start = number

    def blocks_from(self, number: int) -> Iterator[EventBlock]:
        """Return the blocks that now hold the events from this number on. Saved ones are read as they are reached."""
        saved = [each for each in self._saved if each.end > number]
        blocks = chain(chain.from_iterable(each.blocks() for each in saved), list(self._blocks))
        return (block for block in blocks if block.end > number)

    def first_event(self, name: str) -> FirstEvent:
        """Return where a cluster's events begin, even if they have since been dropped."""
        columns = self._open
        number, clock = self._firsts.get(name) or (self.end, columns.clocks[columns.sources.index(name)])
        return FirstEvent(number, self.moment_of(name, number, clock))

    def moment_of(self, name: str, number: int, clock: float) -> float:
        """Place an event on its cluster's clock as that now runs, and no later than any event after it.

        The clock may have stepped since, or been set back from a wrong time, such as this machine's before any `ts`.
        """
        for reset in self.resets.get(name, ()):
            if number < reset.number:
                clock = min(clock + reset.step_s, reset.clock)
        return clock

    def clock_steps_since(self, name: str, number: int) -> float:
        """Return how far a cluster's clock has stepped in all, from an event on."""
        return sum(reset.step_s for reset in self.resets.get(name, ()) if reset.number >= number)
