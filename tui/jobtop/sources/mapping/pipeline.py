"""Turns a source's messages into events through a map, with reading, mapping and applying all under way at once."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from msgspec.structs import replace

from jobtop.protocol.framing import BATCH_EVENTS, Batch
from jobtop.sources.mapping.mapper import Mapper
from jobtop.sources.mapping.program import MapProgram

_MAX_WAITING_BYTES = 2**20
_MAX_IN_FLIGHT = 2
"""Batches that are being mapped. With one, jq would stand idle whenever this process is slow to hand it the next."""

_Batches = AsyncGenerator[Batch, None]


async def map_messages(program: MapProgram, batches: _Batches) -> _Batches:
    """Yield the events of batches of messages, in order. A source's error comes after all that was read before it."""
    waiting = _WaitingMessages()
    room = asyncio.Semaphore(_MAX_IN_FLIGHT)
    # For each batch: the task that maps its first slice, which is nearly always all of it, and its other slices.
    in_flight: asyncio.Queue[tuple[asyncio.Task[Batch], _Batches] | None] = asyncio.Queue()
    tasks: set[asyncio.Task[Any]] = set()

    async def start_mapping() -> None:
        while await room.acquire() and (messages := await waiting.take()) is not None:
            slices = _map_in_slices(mapper, messages)
            tasks.add(first := asyncio.ensure_future(anext(slices)))
            in_flight.put_nowait((first, slices))
        in_flight.put_nowait(None)

    async with Mapper(program) as mapper:
        reading = asyncio.create_task(waiting.fill(batches))
        tasks.update((reading, asyncio.create_task(start_mapping())))
        try:
            while (oldest := await in_flight.get()) is not None:
                first, slices = oldest
                events = await first
                tasks.remove(first)
                room.release()
                async with aclosing(slices):
                    yield events
                    async for events in slices:
                        yield events
            await reading
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)


async def _map_in_slices(mapper: Mapper, messages: Batch) -> _Batches:
    start = 0
    async with aclosing(mapper.map(messages.items)) as slices:
        async for results in slices:
            done = messages.part(start, start + len(results))
            start += len(results)
            yield replace(done.expanded(results), messages=done.items)


class _WaitingMessages:
    """A bounded queue of messages that are read and not mapped yet.

    They are taken many at a time, since a round trip to the child costs more than mapping a message does.
    """

    def __init__(self) -> None:
        self._messages: list[object] = []
        self._positions: list[int] = []
        self._unit = ""
        self._bytes = 0
        """What has been read since the queue was last empty."""
        self._has_ended = False
        self._has_batch = False
        """True after an empty batch too, since that shows that the link is up."""
        self._changed = asyncio.Event()
        self._has_room = asyncio.Event()

    async def fill(self, batches: _Batches) -> None:
        """Read batches to their end, pausing while the queue is full."""
        try:
            async with aclosing(batches):
                async for batch in batches:
                    self._messages += batch.items
                    self._positions += batch.each_position()
                    self._unit = batch.unit
                    for message in batch.items:
                        if type(message) is bytes:
                            self._bytes += len(message)
                    self._has_batch = True
                    self._changed.set()
                    if len(self._messages) >= BATCH_EVENTS or self._bytes >= _MAX_WAITING_BYTES:
                        self._has_room.clear()
                        await self._has_room.wait()
        finally:
            self._has_ended = True
            self._changed.set()

    async def take(self) -> Batch | None:
        """Wait for the oldest messages, and return them as one batch; or None when there will be no more."""
        while not self._has_batch:
            if self._has_ended:
                return None
            self._changed.clear()
            await self._changed.wait()
        taken = Batch(self._messages[:BATCH_EVENTS], self._unit, self._positions[:BATCH_EVENTS])
        del self._messages[:BATCH_EVENTS], self._positions[:BATCH_EVENTS]
        if not self._messages:
            self._has_batch, self._bytes = False, 0
            self._has_room.set()
        return taken
