"""Polls this machine."""

import asyncio
from collections.abc import AsyncGenerator
from itertools import count

from jobtop.model.framing import Batch
from jobtop.sources.base import BadAddress, Source, SourceOptions
from jobtop.sources.local.sampling import sample_host
from jobtop.sources.local.translation import Translator

DEFAULT_INTERVAL_S = 2.0
_FIRST_INTERVAL_S = 0.2
"""CPU use takes two samples. This is long enough to measure it, and short enough not to be waited for."""


class LocalSource(Source):
    def __init__(self, address: str, options: SourceOptions) -> None:
        if address.lower() != "local":
            raise BadAddress("local takes no options")
        super().__init__("local", options)

    async def read(self) -> AsyncGenerator[Batch, None]:
        translator = Translator(await asyncio.to_thread(sample_host))
        await asyncio.sleep(_FIRST_INTERVAL_S)
        for poll in count(1):
            yield Batch(translator.events(await asyncio.to_thread(sample_host)), "poll", poll)
            await asyncio.sleep(self.options.interval_s or DEFAULT_INTERVAL_S)
