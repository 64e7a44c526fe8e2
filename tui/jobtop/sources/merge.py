"""For a source made of parts that sync and fail each on its own."""

import asyncio
from contextlib import aclosing

from jobtop.protocol.framing import Batch
from jobtop.sources.base import Batches


async def merge_batches(*parts: Batches) -> Batches:
    """Yield the batches of all parts in the order in which they were made. An error in one ends them all."""
    # Each part waits for its batch to be taken, so that a slow reader holds the parts back and nothing piles up.
    arrivals: asyncio.Queue[tuple[Batch, asyncio.Event] | asyncio.Task[None]] = asyncio.Queue()

    async def pump(part: Batches) -> None:
        async with aclosing(part):
            async for batch in part:
                arrivals.put_nowait((batch, taken := asyncio.Event()))
                await taken.wait()

    pumps = {asyncio.create_task(pump(part)) for part in parts}
    for task in pumps:
        task.add_done_callback(arrivals.put_nowait)
    try:
        while pumps:
            arrival = await arrivals.get()
            if isinstance(arrival, asyncio.Task):
                pumps.remove(arrival)
                arrival.result()
            else:
                yield arrival[0]
                arrival[1].set()
    finally:
        for task in pumps:
            task.cancel()
        await asyncio.gather(*pumps, return_exceptions=True)
