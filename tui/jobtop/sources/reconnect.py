"""For a source made of parts that sync and fail each on its own."""

import asyncio
import random
import time
from collections.abc import Callable, Sequence
from contextlib import aclosing

from jobtop.errors import SourceError
from jobtop.protocol.events import Scope
from jobtop.protocol.framing import Batch
from jobtop.sources.base import Batches
from jobtop.sources.syncs import link_event

FIRST_RETRY_S = 0.25
LONGEST_RETRY_S = 8.0
HEALTHY_AFTER_S = 2.0
"""A connection that lasted this long starts the backoff afresh."""


def retry_delay_s(failures: int) -> float:
    """Back off, with jitter so that the viewers of one server do not all return at once."""
    return min(FIRST_RETRY_S * 2.0 ** min(failures, 16), LONGEST_RETRY_S) * random.uniform(0.5, 1)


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
