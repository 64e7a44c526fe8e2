"""The state that `watch` and `refresh` requests leave on a source, for its polling to act on."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress

MAX_WATCHED = 16


class PollRequests:
    """Which jobs viewers watch, and how often they have asked for a poll."""

    def __init__(self) -> None:
        self.watched_jobs: tuple[str, ...] = ()
        """The ids or aliases of the jobs whose costly detail is wanted. Outside text: check it before any use."""
        self.refresh_count = 0
        """How often a poll has been asked for."""
        self.accepted: frozenset[str] = frozenset()
        """The kinds of request that the source lists in `accepts`."""
        self._changed = asyncio.Event()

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

    async def until_changed(self, timeout_s: float | None = None) -> None:
        """Return when anything has changed since the last call, or at the timeout. For one waiter."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                await self._changed.wait()
        self._changed.clear()
