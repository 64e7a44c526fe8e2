"""Repeated long work that neither holds up the event loop nor takes more than its share of the time."""

import asyncio
from time import perf_counter
from typing import TypeVar

from jobtop.timing.pacing import Pacer
from jobtop.timing.steps import Steps
from jobtop.timing.throttle import Throttle

T = TypeVar("T")


class PacedWork:
    """Runs steps between other tasks, and then rests in proportion to what they cost."""

    def __init__(self, throttle: Throttle) -> None:
        self.total_s = 0.0
        """The time that all its steps have taken."""
        self._throttle = throttle
        self._rested_for_s = 0.0

    async def run(self, steps: Steps[T]) -> T:
        """Run all the steps, and return their result."""
        pacer = Pacer()
        while True:
            began = perf_counter()
            try:
                next(steps)
            except StopIteration as end:
                result: T = end.value
                return result
            finally:
                self.total_s += perf_counter() - began
            await pacer.maybe_yield()

    async def rest(self) -> None:
        """Rest for the work that was done since the last rest."""
        work_s, self._rested_for_s = self.total_s - self._rested_for_s, self.total_s
        await asyncio.sleep(self._throttle.rest_s(work_s))
