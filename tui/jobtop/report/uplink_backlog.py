"""The events that a producer has yet to send to its relay, within bounds."""

from collections import OrderedDict, deque
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from jobtop.report.events import PlainEvent, encode_json

MAX_BYTES = 32 * 2**20
MAX_RECORDS = 20_000
_FRAME_EVENTS = 500
_POP_BYTES = 2**20


class EncodedFrame(NamedTuple):
    """The JSON of one websocket frame."""

    data: bytes
    exchanges: int
    """How many it holds. Upserts are not counted, since they can be sent again."""


class Backlog:
    """Queues exchanges and merges upserts, so an outage loses no upsert, and a new connection can be sent them all."""

    def __init__(self) -> None:
        self.dropped = 0
        self._frames: deque[EncodedFrame] = deque()
        self._bytes = 0
        self._records: OrderedDict[Hashable, PlainEvent] = OrderedDict()
        """All that has been reported of each record."""
        self._changes: OrderedDict[Hashable, PlainEvent] = OrderedDict()
        """What has not been sent of each record."""

    def __len__(self) -> int:
        return len(self._changes) + sum(frame.exchanges for frame in self._frames)

    def __bool__(self) -> bool:
        return bool(self._changes or self._frames)

    def add(self, events: Iterable[PlainEvent]) -> None:
        """Add events. Past the bounds, the oldest are dropped and counted."""
        exchanges = []
        for event in events:
            if event["type"] == "exchange":
                exchanges.append(event)
            else:
                self._add_upsert(event)
        for start in range(0, len(exchanges), _FRAME_EVENTS):
            batch = exchanges[start : start + _FRAME_EVENTS]
            data = encode_json(batch)
            self._frames.append(EncodedFrame(data, exchanges=len(batch)))
            self._bytes += len(data)
        while self._bytes > MAX_BYTES:
            self.dropped += self._pop_oldest().exchanges

    def requeue_upserts(self) -> None:
        """Queue every record again, whole, for a new connection."""
        # In the order of their last change, so that a job's outcome still follows the end of its processes.
        evicted = {key: change for key, change in self._changes.items() if key not in self._records}
        self._changes = OrderedDict(evicted | self._records)

    def pop_frames(self) -> list[EncodedFrame]:
        """Remove and return the next to send: one frame of upserts, and about a megabyte of exchanges."""
        frames = []
        if changes := [self._changes.popitem(last=False)[1] for _ in range(min(_FRAME_EVENTS, len(self._changes)))]:
            frames.append(EncodedFrame(encode_json(changes), exchanges=0))
        leave_bytes = self._bytes - _POP_BYTES
        while self._frames and self._bytes > leave_bytes:
            frames.append(self._pop_oldest())
        return frames

    def _add_upsert(self, event: PlainEvent) -> None:
        key = (event["type"], event.get("source"), event.get("job"), event.get("process"), event["id"])
        _merge(self._records, key, event)
        if len(self._records) > MAX_RECORDS:
            self._records.popitem(last=False)
        _merge(self._changes, key, event)
        if len(self._changes) > MAX_RECORDS:
            self._changes.popitem(last=False)
            self.dropped += 1

    def _pop_oldest(self) -> EncodedFrame:
        frame = self._frames.popleft()
        self._bytes -= len(frame.data)
        return frame


def _merge(table: OrderedDict[Hashable, PlainEvent], key: Hashable, event: PlainEvent) -> None:
    """Merge an upsert into its record, which moves to the end of the table."""
    old = table.pop(key, {})
    table[key] = event if old.get("removed") else {**old, **event}
