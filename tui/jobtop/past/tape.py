"""Every accepted event with its source's clock, numbered from 0 and compressed in blocks."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct, msgpack

from jobtop.model.checkpoint import Mutable
from jobtop.model.cluster import Cluster
from jobtop.model.events import Event

BLOCK_EVENTS = 1000
_BLOCK_OVERHEAD_BYTES = 400


def deflate(data: bytes) -> bytes:
    import zstandard  # Not needed until well after the first frame.

    # The copy sheds the spare room in the compressor's buffer.
    return bytes(memoryview(zstandard.compress(data, 1)))


def inflate(data: bytes) -> bytes:
    import zstandard

    return zstandard.decompress(data)


class _Columns(Struct):
    sources: list[str] = []
    clocks: list[float] = []
    events: list[Event] = []


class Block(NamedTuple):
    start: int
    end: int
    first_clocks: dict[str, float]
    """Of each source that has events here."""
    data: bytes

    def entries(self) -> Iterator[tuple[int, str, float, Event]]:
        columns = msgpack.decode(inflate(self.data), type=_Columns)
        return zip(range(self.start, self.end), columns.sources, columns.clocks, columns.events, strict=True)


class Tape(Mutable):
    def __init__(self) -> None:
        self.start = 0
        """The number of the oldest event that is kept."""
        self.end = 0
        """Events from this number on are not in a block yet."""
        self.size_bytes = 0
        self.firsts: dict[str, tuple[int, float]] = {}
        """For each source, its first block's start and its first clock."""
        self._blocks: deque[Block] = deque()
        self._open = _Columns()
        self._clocks: dict[str, float] = {}
        """For each source, the clock of its last event."""
        self._setbacks: dict[str, tuple[tuple[int, float], ...]] = {}
        """For each source whose clock was set back: by which event, and to what. Both ascend."""

    def add(self, cluster: Cluster, event: Event) -> bool:
        """Return whether it filled a block."""
        columns, name, now = self._open, cluster.name, cluster.clock.now
        if now < self._clocks.get(name, now):
            earlier = [each for each in self._setbacks.get(name, ()) if each[0] >= self.start and each[1] < now]
            self._setbacks[name] = (*earlier, (self.end + len(columns.events), now))
        self._clocks[name] = now
        columns.sources.append(name)
        columns.clocks.append(now)
        columns.events.append(event)
        return len(columns.events) == BLOCK_EVENTS and self.seal()

    def seal(self) -> bool:
        """Put the newest events in a block. Return whether there were any."""
        columns, self._open = self._open, _Columns()
        if not columns.events:
            return False
        first_clocks = {name: columns.clocks[columns.sources.index(name)] for name in set(columns.sources)}
        for name, clock in first_clocks.items():
            self.firsts.setdefault(name, (self.end, clock))
        data = deflate(msgpack.encode(columns))
        self._blocks.append(Block(self.end, self.end + len(columns.events), first_clocks, data))
        self.end += len(columns.events)
        self.size_bytes += len(data) + _BLOCK_OVERHEAD_BYTES
        return True

    def let_go_of_open_block(self) -> None:
        """For a copy of the tape, which shares that block with the original."""
        self._open = _Columns()

    def drop_before(self, number: int) -> None:
        while self._blocks and self._blocks[0].end <= number:
            self.size_bytes -= len(self._blocks.popleft().data) + _BLOCK_OVERHEAD_BYTES
        self.start = number

    def blocks_from(self, number: int) -> list[Block]:
        return [block for block in self._blocks if block.end > number]

    def first_of(self, source: str) -> tuple[int, float]:
        """Return a number at or before a source's first event, and that event's moment."""
        columns = self._open
        number, clock = self.firsts.get(source) or (self.end, columns.clocks[columns.sources.index(source)])
        return number, self.moment_of(source, number, clock)

    def moment_of(self, source: str, number: int, clock: float) -> float:
        """Place an event in time, no later than any event after it.

        Its clock may have been set back since: by a correction, or from this machine's time by the first `ts`.
        """
        for setback_number, setback_clock in self._setbacks.get(source, ()):
            if number < setback_number:
                return min(clock, setback_clock)
        return clock
