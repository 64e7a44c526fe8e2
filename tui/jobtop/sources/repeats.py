"""Drops the events that a stream sends again after a reconnection.

Many servers replay their recent past to each new connection, and so does a restarted `tail`. That would count
exchanges twice, and make finished jobs run again. A relay numbers its events for this, but a map has no memory.
"""

from collections import deque
from contextlib import aclosing

from msgspec import json
from msgspec.structs import replace

from jobtop.sources.base import Batches

MAX_REMEMBERED = 100_000


class RepeatFilter:
    """Remembers a source's latest events that have a time. An equal one on a later connection is the same event."""

    def __init__(self) -> None:
        self._hashes: deque[int] = deque(maxlen=MAX_REMEMBERED)
        self._has_syncs = False
        """If so, a repeated record is part of a full listing, and only exchanges are dropped."""

    async def without_repeats(self, connection: Batches) -> Batches:
        """Yield one connection's batches, without what earlier connections brought."""
        earlier = set(self._hashes)
        async with aclosing(connection):
            async for batch in connection:
                hashes = [self._hash(item) for item in batch.items]
                self._hashes.extend([each for each in hashes if each is not None and each not in earlier])
                if earlier.isdisjoint(hashes):
                    yield batch
                    continue
                kept = [[] if each in earlier else [item] for item, each in zip(batch.items, hashes, strict=True)]
                yield replace(batch.expanded(kept), messages=batch.messages or batch.items)

    def _hash(self, item: object) -> int | None:
        """Return what identifies an event, or None if it is never dropped."""
        if type(item) is not dict:
            return None
        kind = item.get("type")
        if kind == "sync":
            self._has_syncs = True
        is_droppable = kind == "exchange" or ("id" in item and not self._has_syncs)
        if not is_droppable or item.get("ts") is None:
            return None
        try:
            return hash(json.encode(item))
        except RecursionError:
            return None
