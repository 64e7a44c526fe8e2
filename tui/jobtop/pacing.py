"""Sharing one event loop between heavy work and the keyboard."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread
from time import perf_counter
from typing import TypeVar

T = TypeVar("T")
WORK_S = 0.002
REST_S = 0.001
"""A real sleep, not `sleep(0)`: a key takes many turns of the loop to reach the screen, and this lets them all run."""
INPUT_PRIORITY_S = 0.3


class Pacer:
    _input_priority_until = 0.0

    def __init__(self) -> None:
        self._yield_at = perf_counter() + WORK_S

    @classmethod
    def prioritize_input(cls) -> None:
        """Have all heavy work rest for real for a moment. Doing so all the time would cost it a seventh more CPU."""
        cls._input_priority_until = perf_counter() + INPUT_PRIORITY_S

    async def maybe_yield(self) -> None:
        """Call between short steps of work."""
        if (now := perf_counter()) >= self._yield_at:
            await asyncio.sleep(REST_S if now < self._input_priority_until else 0)
            self._yield_at = perf_counter() + WORK_S


async def run_in_daemon_thread(work: Callable[[], T]) -> T:
    """Like `asyncio.to_thread`, but the program can exit while the work hangs, as on a silent pipe or a dead mount."""
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(outcome)
