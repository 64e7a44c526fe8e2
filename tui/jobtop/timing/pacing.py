"""Shares one event loop between heavy work and the keyboard."""

import asyncio
from collections.abc import Iterable
from time import perf_counter
from typing import TypeVar

WORK_S = 0.002
"""How long heavy work runs before it yields to the loop."""
REST_S = 0.001
"""The sleep between steps just after a key. A key takes many turns of the loop, and `sleep(0)` would give it one."""
INPUT_PRIORITY_S = 0.3

T = TypeVar("T")


class Pacer:
    """Breaks long work on the event loop into turns of `WORK_S`."""

    _input_priority_until = 0.0

    def __init__(self) -> None:
        self._yield_at = perf_counter() + WORK_S

    @classmethod
    def prioritize_input(cls) -> None:
        """Make all heavy work sleep between its steps for a moment, so that a key is handled at once.

        Sleeping all the time would cost that work a seventh more CPU.
        """
        cls._input_priority_until = perf_counter() + INPUT_PRIORITY_S

    async def maybe_yield(self) -> None:
        """Let other tasks run, if the work has had its turn. Call it between short steps."""
        if (now := perf_counter()) >= self._yield_at:
            await asyncio.sleep(REST_S if now < self._input_priority_until else 0)
            self._yield_at = perf_counter() + WORK_S

    async def collect(self, work: Iterable[T]) -> list[T]:
        """Collect what may be a hundred thousand items, letting other tasks run meanwhile."""
        items = []
        for item in work:
            items.append(item)
            await self.maybe_yield()
        return items
