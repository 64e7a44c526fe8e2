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


class Pacer:
    def __init__(self) -> None:
        self._rest_at = perf_counter() + WORK_S

    async def breathe(self) -> None:
        """Call between short steps of work."""
        if perf_counter() >= self._rest_at:
            await asyncio.sleep(REST_S)
            self._rest_at = perf_counter() + WORK_S


async def in_thread(work: Callable[[], T]) -> T:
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
