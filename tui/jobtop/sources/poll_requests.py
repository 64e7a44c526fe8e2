"""The state that requests leave on a source, for its reading loop to act on."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress

from jobtop.protocol.events import SourceEvent
from jobtop.protocol.framing import Batch, to_raw

MAX_WATCHED = 16

MakeEvents = Callable[[], Awaitable[Sequence[object]]]
"""Returns events as plain data."""


class PollRequests:
    """Which jobs viewers watch, how often they have asked for a poll, and what handlers add to the stream."""

    def __init__(self) -> None:
        self.watched_jobs: tuple[str, ...] = ()
        """The ids or aliases of the jobs whose costly detail is wanted. Outside text: check it before any use."""
        self.refresh_count = 0
        """How often a poll has been asked for."""
        self.accepted: frozenset[str] = frozenset()
        """The kinds of request that the source lists in `accepts`."""
        self._changed = asyncio.Event()
        self._additions: deque[tuple[MakeEvents, asyncio.Future[float]]] = deque()
        self._loaded_at = 0.0

    def watch(self, jobs: Iterable[str]) -> None:
        """Replace the watched jobs, keeping the first `MAX_WATCHED`."""
        wanted = tuple(dict.fromkeys(jobs))[:MAX_WATCHED]
        if wanted != self.watched_jobs:
            self.watched_jobs = wanted
            self._changed.set()

    def refresh(self) -> None:
        """Count a request for a poll now."""
        self.refresh_count += 1
        self._changed.set()

    def set_accepted(self, kinds: frozenset[str]) -> None:
        """Record what the source's clusters list in `accepts`."""
        if kinds != self.accepted:
            self.accepted = kinds
            self._changed.set()

    async def add_to_stream(self, make_events: MakeEvents) -> float:
        """Have the reading loop call a function and send its events. Return the `loaded_at` that follows them.

        The loop calls it between polls, so it may change the state that they use, and its events keep their order.
        """
        addition = make_events, asyncio.get_running_loop().create_future()
        self._additions.append(addition)
        self._changed.set()
        try:
            loaded_at: float = await addition[1]
        finally:
            if addition in self._additions:
                self._additions.remove(addition)
        return loaded_at

    async def next_addition(self) -> Batch | None:
        """Return the events of the oldest waiting `add_to_stream`, if any. Its error goes to its caller."""
        if not self._additions:
            return None
        make_events, outcome = self._additions.popleft()
        try:
            events = await make_events()
        except Exception as error:
            if not outcome.done():
                outcome.set_exception(error)
            return Batch()
        self._loaded_at = max(round(time.time(), 3), self._loaded_at + 0.001)
        if not outcome.done():
            outcome.set_result(self._loaded_at)
        return Batch([*events, to_raw(SourceEvent(loaded_at=self._loaded_at))], "loaded event")

    async def until_changed(self, timeout_s: float | None = None) -> None:
        """Return when anything has changed since the last call, or at the timeout. For one waiter."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                await self._changed.wait()
        self._changed.clear()
