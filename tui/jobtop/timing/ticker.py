"""Repeats something at an interval, on the event loop."""

import asyncio
from typing import Self


class Ticker:
    """An endless async iterator that sleeps for `interval_s` before each tick.

    The interval starts when the loop's body ends, so ticks never pile up behind slow work or a suspended program.
    """

    def __init__(self, interval_s: float) -> None:
        self._interval_s = interval_s

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> None:
        await asyncio.sleep(self._interval_s)
