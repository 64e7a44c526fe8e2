"""Merging the batches of several readers, for a source whose scopes are read separately."""

import asyncio
from contextlib import aclosing

from jobtop.protocol.framing import Batch
from jobtop.sources.base import Batches


async def merge_batches(*inputs: Batches) -> Batches:
    """Yield the batches of all inputs in the order in which they were made. An error in one ends them all."""
    # Each input waits until its batch is consumed, so that a slow consumer holds the inputs back and nothing piles up.
    arrivals: asyncio.Queue[tuple[Batch, asyncio.Event] | asyncio.Task[None]] = asyncio.Queue()

    async def enqueue(batches: Batches) -> None:
        async with aclosing(batches):
            async for batch in batches:
                consumed = asyncio.Event()
                arrivals.put_nowait((batch, consumed))
                await consumed.wait()

    tasks = {asyncio.create_task(enqueue(batches)) for batches in inputs}
    for task in tasks:
        task.add_done_callback(arrivals.put_nowait)
    try:
        while tasks:
            arrival = await arrivals.get()
            if isinstance(arrival, asyncio.Task):
                tasks.remove(arrival)
                arrival.result()
            else:
                batch, consumed = arrival
                yield batch
                consumed.set()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
