"""Sharing one event loop between heavy work and the keyboard."""

import asyncio
from time import perf_counter

WORK_S = 0.002
REST_S = 0.001
"""A real sleep, not `sleep(0)`: a key takes many turns of the loop to reach the screen, and this lets them all run."""


class Pacer:
    def __init__(self) -> None:
        self._rest_at = perf_counter() + WORK_S

    async def breathe(self) -> None:
        """Call between short steps of work."""
        if perf_counter() >= self._rest_at:
            await asyncio.sleep(REST_S)
            self._rest_at = perf_counter() + WORK_S
