"""What a producer has yet to send, within bounds."""

from collections import OrderedDict, deque
from collections.abc import Hashable, Iterable

import orjson

from jobtop.protocol.framing import BATCH_EVENTS, RawEvent

MAX_BYTES = 32 * 2**20
MAX_RECORDS = 20_000
_POP_BYTES = 2**20

EncodedFrame = tuple[bytes, int]
"""JSON, and the number of exchanges in it."""


class Backlog:
    """Exchanges queue. Upserts merge, so an outage costs them nothing, and a new connection can be told them all."""

    def __init__(self) -> None:
        self.dropped = 0
        self._frames: deque[EncodedFrame] = deque()
        self._bytes = 0
        self._records: OrderedDict[Hashable, RawEvent] = OrderedDict()
        self._changes: OrderedDict[Hashable, RawEvent] = OrderedDict()

    def __len__(self) -> int:
        return len(self._changes) + sum(count for _, count in self._frames)

    def __bool__(self) -> bool:
        return bool(self._changes or self._frames)

    def add(self, events: Iterable[RawEvent]) -> None:
        exchanges = []
        for event in events:
            if event["type"] == "exchange":
                exchanges.append(event)
            else:
                key = (event["type"], event.get("source"), event.get("job"), event.get("process"), event["id"])
                _merge(self._records, key, event)
                self.dropped += _merge(self._changes, key, event)
        for start in range(0, len(exchanges), BATCH_EVENTS):
            batch = exchanges[start : start + BATCH_EVENTS]
            # orjson's result keeps a whole buffer's room, however short it is.
            self._frames.append((bytes(memoryview(orjson.dumps(batch))), len(batch)))
            self._bytes += len(self._frames[-1][0])
        while self._bytes > MAX_BYTES:
            self.dropped += self._pop()[1]

    def requeue_upserts(self) -> None:
        # In the order of their last change, so that a job's outcome still follows the end of its processes.
        evicted = {key: change for key, change in self._changes.items() if key not in self._records}
        self._changes = OrderedDict(evicted | self._records)

    def pop_frames(self) -> list[EncodedFrame]:
        frames = []
        if changes := [self._changes.popitem(last=False)[1] for _ in range(min(BATCH_EVENTS, len(self._changes)))]:
            frames.append((orjson.dumps(changes), 0))
        leave_bytes = self._bytes - _POP_BYTES
        while self._frames and self._bytes > leave_bytes:
            frames.append(self._pop())
        return frames

    def _pop(self) -> EncodedFrame:
        self._bytes -= len(self._frames[0][0])
        return self._frames.popleft()


def _merge(table: OrderedDict[Hashable, RawEvent], key: Hashable, event: RawEvent) -> bool:
    """Return whether the least recently changed record had to make room."""
    old = table.pop(key, {})
    table[key] = event if old.get("removed") else old | event
    return len(table) > MAX_RECORDS and bool(table.popitem(last=False))
