"""The recent ends of exchanges that came with no start, since that may yet come."""

from collections import deque

from msgspec import Struct, msgpack

from jobtop.bounded_dict import put_bounded
from jobtop.model.snapshot import Mutable
from jobtop.protocol.events import Exchange

MAX_UNPAIRED = 2000


class UnpairedEnd(Struct, frozen=True, gc=False, array_like=True):
    """An end that came with no start, and so made a whole row."""

    id: str
    number: int
    seq: int
    ts: float
    is_timed: bool

    def follows(self, start: Exchange) -> bool:
        """Whether a start with the same id is its own, come late, and not that of the next exchange."""
        return start.ts is not None and (start.ts < self.ts or (start.ts == self.ts and not self.is_timed))


encode_end = msgpack.Encoder().encode
_decode_end = msgpack.Decoder(UnpairedEnd).decode


class UnpairedEnds(Mutable):
    """The latest unpaired ends. They are indexed only when one is looked for, as many streams never send a start."""

    __slots__ = ("indexed", "newest")
    COPY_DEPTHS = (("indexed", 1), ("newest", 1))

    def __init__(self) -> None:
        self.newest: deque[bytes] = deque(maxlen=MAX_UNPAIRED)
        """The ends that are not indexed yet, from `encode_end`. As objects, a flood would fill the CPU's cache."""
        self.indexed: dict[str, UnpairedEnd] = {}

    def by_id(self) -> dict[str, UnpairedEnd]:
        """Return them all by id, as a table from which one may be removed."""
        while self.newest:
            end = _decode_end(self.newest.popleft())
            put_bounded(self.indexed, end.id, end, MAX_UNPAIRED)
        return self.indexed
