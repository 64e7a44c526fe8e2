"""Runs blocking work off the event loop."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Thread
from typing import Any, Generic, TypeVar

T = TypeVar("T")


async def run_in_daemon_thread(work: Callable[[], T]) -> T:
    """Run `work` in a thread of its own, and return its result.

    Unlike with `asyncio.to_thread`, the program can exit while the work hangs, as on a silent pipe or a dead mount.
    """
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(outcome)


class ThreadTask(Generic[T]):
    """A coroutine that runs at once on an event loop in a thread of its own, so before the main loop exists."""

    def __init__(self, coroutine: Coroutine[Any, Any, T]) -> None:
        self._loop = asyncio.new_event_loop()
        self._task = self._loop.create_task(coroutine)
        self._thread = ThreadPoolExecutor(1)
        self._outcome = self._thread.submit(self._loop.run_until_complete, self._task)

    async def result(self) -> T:
        """Wait for the coroutine's result. Cancelling the wait cancels the coroutine."""
        try:
            return await asyncio.wrap_future(self._outcome)
        except asyncio.CancelledError:
            self._loop.call_soon_threadsafe(self._task.cancel)
            raise

    def close(self) -> None:
        """Cancel the coroutine if it is still running, and wait for it to end."""
        self._loop.call_soon_threadsafe(self._task.cancel)
        self._thread.shutdown()
        self._loop.close()
