"""Turns a source's messages into events through a map, with reading, mapping and applying all under way at once."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace

from jobtop.protocol.framing import BATCH_EVENTS, Batch
from jobtop.sources.mapping.mapper import Mapper
from jobtop.sources.mapping.program import MapProgram

_MAX_WAITING_BYTES = 2**20


async def map_messages(program: MapProgram, batches: AsyncGenerator[Batch, None]) -> AsyncGenerator[Batch, None]:
    """Yield the events of batches of messages, in order. A source's error comes after all that was read before it."""
    waiting = _WaitingMessages()
    async with Mapper(program) as mapper, aclosing(_map_waiting(mapper, waiting)) as mapped:
        reading = asyncio.create_task(waiting.fill(batches))
        mapping = asyncio.ensure_future(anext(mapped, None))
        try:
            while (events := await mapping) is not None:
                mapping = asyncio.ensure_future(anext(mapped, None))
                # Lets that task give the child its work, before this process turns to its own.
                await asyncio.sleep(0)
                yield events
            await reading
        finally:
            reading.cancel()
            mapping.cancel()
            await asyncio.gather(reading, mapping, return_exceptions=True)


async def _map_waiting(mapper: Mapper, waiting: "_WaitingMessages") -> AsyncGenerator[Batch, None]:
    while (messages := await waiting.take()) is not None:
        start = 0
        async with aclosing(mapper.map(messages.items)) as parts:
            async for results in parts:
                done = messages.part(start, start + len(results))
                start += len(results)
                yield replace(done.expanded(results), messages=done.items)


class _WaitingMessages:
    """A bounded queue of messages that are read and not mapped yet.

    They are taken many at a time, since a round trip to the child costs more than mapping a message does.
    """

    def __init__(self) -> None:
        self._batches: deque[Batch] = deque()
        self._count = 0
        self._bytes = 0
        self._has_ended = False
        self._has_news = asyncio.Event()
        self._has_room = asyncio.Event()

    async def fill(self, batches: AsyncGenerator[Batch, None]) -> None:
        """Read batches to their end, pausing while the queue is full."""
        try:
            async with aclosing(batches):
                async for batch in batches:
                    self._batches.extend(batch.slices())
                    self._count += len(batch.items)
                    self._bytes += _size(batch)
                    self._has_news.set()
                    while self._count >= BATCH_EVENTS or self._bytes >= _MAX_WAITING_BYTES:
                        self._has_room.clear()
                        await self._has_room.wait()
        finally:
            self._has_ended = True
            self._has_news.set()

    async def take(self) -> Batch | None:
        """Wait for the oldest messages, and return them as one batch; or None when there will be no more."""
        while not self._batches:
            if self._has_ended:
                return None
            self._has_news.clear()
            await self._has_news.wait()
        items: list[object] = []
        positions: list[int] = []
        while self._batches and len(items) < BATCH_EVENTS:
            batch = self._batches.popleft()
            items += batch.items
            positions += batch.each_position()
        taken = Batch(items, batch.unit, positions)
        self._count -= len(items)
        self._bytes -= _size(taken)
        self._has_room.set()
        return taken


def _size(messages: Batch) -> int:
    return sum([len(message) for message in messages.items if isinstance(message, bytes)])
