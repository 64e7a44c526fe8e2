"""Answers requests for logs from this machine's files, for its own dashboard and for a relay's viewers alike."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from jobtop.joblogs import pages
from jobtop.joblogs.file import JobLogError
from jobtop.protocol.requests import LogPage, ReadLog, RequestError
from jobtop.timing.threads import run_in_daemon_thread

POLL_INTERVAL_S = 0.5
MAX_READS = 32
"""How many files are read at once. It bounds the threads that a hung file system can hold."""

T = TypeVar("T")


class LogFileHandler:
    """The handler of `ReadLog` for sources that have none of their own. It takes a log's name as a path.

    A call to a network file system can hang for ever, so each is made in a thread that nothing waits for at exit.
    """

    def __init__(self) -> None:
        self._reads: dict[str, asyncio.Task[Any]] = {}
        """The reads under way, by path. One outlives a request that is cancelled, as its thread does."""

    async def read_log(self, request: ReadLog) -> LogPage:
        """Wait for a change for as long as the request allows, and return the page."""
        deadline = time.monotonic() + request.wait_s
        while time.monotonic() < deadline:
            # Sleeping first limits the pages of a log that never stops growing.
            await asyncio.sleep(POLL_INTERVAL_S)
            if await self._read(pages.has_changed, request):
                break
        return await self._read(pages.read_page, request)

    async def _read(self, work: Callable[[ReadLog], T], request: ReadLog) -> T:
        """Run `work` in a thread, after any that has the same file, so that a hung file holds only one."""
        while (earlier := self._reads.get(request.log)) is not None:
            await asyncio.wait([earlier])
        if len(self._reads) >= MAX_READS:
            raise RequestError("busy", f"{MAX_READS} other logs are still being read")
        read: asyncio.Task[T] = asyncio.create_task(run_in_daemon_thread(partial(work, request)))
        self._reads[request.log] = read
        read.add_done_callback(partial(self._release, request.log))
        try:
            return await asyncio.shield(read)
        except JobLogError as error:
            raise RequestError("failed", str(error)) from None

    def _release(self, path: str, read: asyncio.Task[Any]) -> None:
        del self._reads[path]
        if not read.cancelled():
            # Or asyncio would log the error of a read that nobody waits for any more.
            read.exception()
