"""What the user asks of a source while it runs."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress

MAX_WATCHED = 16


class PollRequests:
    def __init__(self) -> None:
        self.watched_jobs: tuple[str, ...] = ()
        """The ids or aliases of the jobs whose costly detail is wanted. Outside text: check it before any use."""
        self.refresh_count = 0
        """How often a poll has been asked for."""
        self.accepted: frozenset[str] = frozenset()
        """The kinds of request that the source has said it takes."""
        self._changed = asyncio.Event()

    def watch(self, jobs: Iterable[str]) -> None:
        wanted = tuple(dict.fromkeys(jobs))[:MAX_WATCHED]
        if wanted != self.watched_jobs:
            self.watched_jobs = wanted
            self._changed.set()

    def refresh(self) -> None:
        self.refresh_count += 1
        self._changed.set()

    def set_accepted(self, kinds: frozenset[str]) -> None:
        if kinds != self.accepted:
            self.accepted = kinds
            self._changed.set()

    async def until_changed(self, timeout_s: float | None = None) -> None:
        """Return when anything has changed since the last call. For one waiter."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                await self._changed.wait()
        self._changed.clear()
