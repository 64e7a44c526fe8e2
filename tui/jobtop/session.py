"""Feeds sources into the model: retries, link state and the passing of time, written once for all of them."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial

from jobtop.errors import SourceError, log_source_fault
from jobtop.model.cluster import Cluster
from jobtop.model.fleet import Fleet
from jobtop.model.stream import EventListener, NewerProtocol, Stream
from jobtop.protocol.events import Event
from jobtop.protocol.framing import Batch
from jobtop.sources.base import Batches, Source
from jobtop.sources.reconnect import HEALTHY_AFTER_S, retry_delay_s
from jobtop.status_log import StatusLogger
from jobtop.timing.pacing import Pacer

SUSPENDED_AFTER_S = 5.0
"""Time is kept every second, so a longer step means that this program was stopped."""

_log = logging.getLogger(__name__)


@dataclass
class SourceReader:
    source: Source
    stream: Stream
    first_batch_at: float | None = None
    """On the monotonic clock."""
    is_mid_batch: bool = False


def _echo_twice(first: EventListener, second: EventListener, cluster: Cluster, event: Event, seq: int | None) -> None:
    first(cluster, event, seq)
    second(cluster, event, seq)


async def _contained(source: Source) -> Batches:
    """Keep a fault in one source's code from the others, and from the screen."""
    try:
        async with aclosing(source.read()) as batches:
            async for batch in batches:
                yield batch
    except SourceError:
        raise
    except Exception as error:
        raise log_source_fault(error) from None


class Session:
    def __init__(
        self,
        fleet: Fleet,
        sources: Sequence[tuple[str | None, Source]],
        *,
        retries_failures: bool = True,
        reopens_after_close: bool = True,
        wall: Callable[[], float] = time.time,
        log: Callable[[str], None] = _log.info,
    ) -> None:
        self.fleet = fleet
        self.readers = [
            SourceReader(src, fleet.add_stream(src.address, name, is_live=src.is_live)) for name, src in sources
        ]
        self.backpressure: Callable[[], Awaitable[None]] | None = None
        """Awaited before more is read of a source that can wait, such as a file."""
        self._retries_failures = retries_failures
        self._reopens_after_close = reopens_after_close
        self._news = StatusLogger(fleet, log)
        self._wall = wall
        self._last_wall = wall()
        self._pacer = Pacer()
        self._progress = asyncio.Event()
        self._watchers: dict[object, tuple[str, ...]] = {}

    async def run(self) -> None:
        """Follow the sources until cancelled."""
        async with asyncio.TaskGroup() as tasks:
            for feed in self.readers:
                tasks.create_task(self._follow(feed))
            while True:
                await asyncio.sleep(1)
                self.tick()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with asyncio.TaskGroup() as tasks:
            task = tasks.create_task(self.run())
            yield
            task.cancel()

    async def until(self, condition: Callable[[], bool], timeout_s: float | None) -> bool:
        """Wait for something about the feeds to come true. Return whether it did."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                while not condition():
                    await self._progress.wait()
        return condition()

    def has_result_from_all(self) -> bool:
        """Whether each source has brought events, or failed to."""
        return all(
            feed.stream.has_ended
            or (feed.stream.link is not None and feed.stream.link.state != "up")
            or (feed.stream.accepted > 0 and not feed.is_mid_batch)
            for feed in self.readers
        )

    def add_event_listener(self, echo: EventListener) -> None:
        """Have every accepted event told to one more listener."""
        for stream in self.fleet.streams:
            stream.listener = echo if stream.listener is None else partial(_echo_twice, stream.listener, echo)

    def watch(self, watcher: object, jobs: Iterable[str]) -> None:
        """Ask for the costly detail of some jobs, in place of what this watcher asked for before."""
        self._watchers[watcher] = tuple(jobs)
        if not self._watchers[watcher]:
            del self._watchers[watcher]
        for feed in self.readers:
            feed.source.poll_requests.watch(job for wanted in self._watchers.values() for job in wanted)

    def refresh(self) -> bool:
        """Ask for a poll now. Return whether any source takes such a request."""
        willing = [
            feed.source.poll_requests for feed in self.readers if "refresh" in feed.source.poll_requests.accepted
        ]
        for requests in willing:
            requests.refresh()
        return bool(willing)

    def tick(self) -> None:
        self.fleet.tick(self.now())
        self._news.log_changes()
        self._wake_waiters()

    def now(self) -> float:
        wall, previous = self._wall(), self._last_wall
        self._last_wall = wall
        if wall - previous > SUSPENDED_AFTER_S:
            for feed in self.readers:
                feed.stream.skip_suspended_time(wall)
        return wall

    def _wake_waiters(self) -> None:
        self._progress.set()
        self._progress.clear()

    async def _follow(self, feed: SourceReader) -> None:
        failures = 0
        while True:
            began = time.monotonic()
            error = await self._read_once(feed)
            goes_on = feed.source.is_live and (self._retries_failures if error else self._reopens_after_close)
            if error or goes_on:
                error = error or SourceError("the server ended the stream")
                feed.stream.set_link(error.link, str(error), self.now())
            if not goes_on:
                feed.stream.end(self.now())
            self._wake_waiters()
            if not goes_on:
                return
            failures = 0 if time.monotonic() - began > HEALTHY_AFTER_S else failures + 1
            await asyncio.sleep(retry_delay_s(failures))

    async def _read_once(self, feed: SourceReader) -> SourceError | None:
        try:
            async with aclosing(_contained(feed.source)) as batches:
                async for batch in batches:
                    await self._take(feed, batch)
        except SourceError as error:
            return error
        except NewerProtocol as error:
            return SourceError(str(error))
        return None

    async def _take(self, feed: SourceReader, batch: Batch) -> None:
        feed.first_batch_at = feed.first_batch_at or time.monotonic()
        feed.is_mid_batch = True
        try:
            for part in batch.slices():
                await self._pacer.maybe_yield()
                if self.backpressure is not None and not feed.source.is_live:
                    await self.backpressure()
                feed.stream.apply_batch(part, self.now())
        finally:
            feed.is_mid_batch = False
        if feed.source.is_live:
            feed.source.poll_requests.set_accepted(
                frozenset().union(*(each.accepts for each in feed.stream.clusters.values()))
            )
        self._wake_waiters()
