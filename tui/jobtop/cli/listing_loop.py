"""The loop in which `wait --view` and `export --follow` look at a view again and again."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Any

import click

from jobtop.cli.read_failures import UnreadSources
from jobtop.cli.readiness import has_ended, has_first_state
from jobtop.cli.table_choice import TableChoice
from jobtop.live.listing import LiveListing
from jobtop.query.terms import Query
from jobtop.session import Session
from jobtop.timing.paced_work import PacedWork
from jobtop.timing.throttle import Throttle

_UNREAD_SHARE = 0.05
"""How much of the exchange log may be unlisted before reading waits. Notable rows may fill nine tenths of it."""


class ListingLoop:
    """Updates a listing until its sources end or are given up on. A file or a pipe is read no faster than that."""

    def __init__(self, session: Session, choice: TableChoice, query: Query, throttle: Throttle) -> None:
        self.choice = choice
        self.live: LiveListing[Any] = LiveListing(session.fleet, choice.view, query)
        self._unread = UnreadSources(session.fleet, query, choice.view.scope)
        self.work = PacedWork(throttle)
        self._session = session
        self._seen_number = 0
        """The exchange log's next number at the last update."""
        self._may_read = asyncio.Event()

    @classmethod
    async def start(
        cls, session: Session, parse: Callable[[], tuple[TableChoice, Query]], throttle: Throttle
    ) -> "ListingLoop":
        """Return the loop as soon as `parse` succeeds, which may need a source's own name for a field.

        If it still fails once every source has answered, its usage error is raised.
        """

        def is_settled() -> bool:
            with suppress(click.UsageError):
                parse()
                return True
            return has_first_state(session, None)

        await session.until(is_settled, None)
        loop = cls(session, *parse(), throttle)
        if loop.live.listing.is_incremental:
            return loop
        # A row that matches part of the way through a file may not match at its end.
        files = [reader.stream for reader in session.readers if reader.source.is_finite]
        await session.until(lambda: all(file.has_ended for file in files), None)
        return cls(session, *parse(), throttle)

    async def updates(self, is_over: Callable[[], bool] = lambda: False) -> AsyncIterator[bool]:
        """Yield after each look, with whether the rows may have changed. There is one more look once it `is_over`."""
        self._session.backpressure = self._wait_for_listing
        while True:
            is_last = has_ended(self._session) or self._unread.is_given_up() or is_over()
            self._may_read.clear()
            self._seen_number = self.live.fleet.log.rows.next_number
            yield await self.work.run(self.live.update())
            self._may_read.set()
            if is_last:
                return
            await self.work.rest()

    async def _wait_for_listing(self) -> None:
        log = self.live.fleet.log
        if self.live.listing.is_incremental and log.rows.next_number - self._seen_number > _UNREAD_SHARE * log.keep:
            self._may_read.clear()
        await self._may_read.wait()
