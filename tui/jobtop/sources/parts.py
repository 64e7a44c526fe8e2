"""For a source made of parts that sync and fail each on its own."""

import asyncio
import random
import time
from collections.abc import AsyncGenerator, Callable, Iterable, Sequence
from contextlib import aclosing

from jobtop.model.events import SCOPES, Scope
from jobtop.model.framing import Batch, RawEvent
from jobtop.sources.base import SourceError

FIRST_RETRY_S = 0.25
LONGEST_RETRY_S = 8.0
HEALTHY_AFTER_S = 2.0
"""A connection that lasted this long starts the backoff afresh."""

Batches = AsyncGenerator[Batch, None]


def retry_delay_s(failures: int) -> float:
    """Back off, with jitter so that the viewers of one server do not all return at once."""
    return min(FIRST_RETRY_S * 2.0 ** min(failures, 16), LONGEST_RETRY_S) * random.uniform(0.5, 1)


def opening(name: str | None = None, accepts: Sequence[str] = (), scope: Sequence[Scope] = SCOPES) -> Batch:
    """Introduce a source. Its parts show as loading, and an export waits, until each has synced or failed."""
    return Batch(
        [
            {"type": "source", "ts": time.time(), "name": name, "accepts": list(accepts)},
            {"type": "sync", "stage": "begin", "scope": list(scope)},
        ]
    )


def synced(scope: Sequence[Scope], events: Iterable[RawEvent]) -> list[RawEvent]:
    """Make `events` a restatement of all that is live in a scope."""
    sync: RawEvent = {"type": "sync", "scope": list(scope)}
    return [{**sync, "stage": "begin", "ts": time.time()}, *events, {**sync, "stage": "end"}]


def link_event(scope: Sequence[Scope], error: SourceError | None = None) -> RawEvent:
    state = {"link": "up"} if error is None else {"link": error.link, "reason": str(error)}
    return {"type": "source", "ts": time.time(), "scope": list(scope), **state}


async def retry_forever(scope: Sequence[Scope], read: Callable[[], Batches]) -> Batches:
    """Read one part again whenever it ends. A `SourceError` marks only its scope, until the next batch comes."""
    failures, is_up = 0, False
    while True:
        began = time.monotonic()
        try:
            async with aclosing(read()) as batches:
                async for batch in batches:
                    if not is_up:
                        is_up = True
                        yield Batch([link_event(scope)])
                    yield batch
        except SourceError as error:
            is_up = False
            yield Batch([link_event(scope, error)])
        failures = 0 if time.monotonic() - began > HEALTHY_AFTER_S else failures + 1
        await asyncio.sleep(retry_delay_s(failures))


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
