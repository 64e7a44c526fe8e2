"""Repeats something at an interval, on the event loop."""

import asyncio
from typing import Self


class Ticker:
    """An endless async iterator that sleeps for `interval_s` before each tick, and numbers the ticks from 0.

    The interval starts when the loop's body ends, so ticks never pile up behind slow work or a suspended program.
    """

    def __init__(self, interval_s: float) -> None:
        self._interval_s = interval_s
        self._number = -1

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> int:
        await asyncio.sleep(self._interval_s)
        self._number += 1
        return self._number
