"""Serves a relay's past to its viewers, from its history or its recording, or from the relay that it reads."""

import asyncio
import secrets
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import aclosing, suppress
from functools import partial
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from jobtop.history.history import FleetHistory
from jobtop.protocol.requests import DescribePast, PastExtent, PastPage, ReadPast, ReplyT, Request, RequestError
from jobtop.session import Session
from jobtop.sources.request_handlers import handles
from jobtop.timing.threads import run_in_daemon_thread

if TYPE_CHECKING:
    from jobtop.recording.recorder import Recorder

PAGE_BYTES = 2**17
"""The size of one reply. It is small, since the viewer's events wait behind a page on a slow link."""
MAX_CHILDREN = 4
MAX_TRANSFERS = 32
MAX_EXTRA_EVENTS = 50_000
_PAGES_AHEAD = 32
_LAG_S = 5
"""The furthest that a recording that is being written lags behind."""
_ABANDONED_AFTER_S = 60
_GZIP_LEVEL = 2


class RelayPast:
    """The handlers of `DescribePast` and `ReadPast`. Each span is encoded in a child process, so ingest never waits."""

    def __init__(self, session: Session, history: FleetHistory | None = None) -> None:
        self.recorder: Recorder | None = None
        self._session = session
        self._history = history
        self._began_at = time.monotonic()
        self._children = asyncio.Semaphore(MAX_CHILDREN)
        self._transfers: dict[str, _Transfer] = {}

    @handles(DescribePast)
    async def describe(self, request: DescribePast) -> PastExtent:
        """Reply with how far back the history, the recording or the upstream relay reaches."""
        start, upstream = await self._own_start(), None
        with suppress(RequestError):
            upstream = await self._ask_upstream(request)
        if self._history is None or start == inf:
            if upstream is None:
                raise RequestError("not_supported", "the relay keeps no past")
            return upstream
        start = min(start, upstream.start) if upstream else start
        has_earlier_runs = self.recorder is not None and self.recorder.files.continues is not None
        return PastExtent(start=start, end=self._history.end, has_earlier_runs=has_earlier_runs)

    @handles(ReadPast)
    async def read(self, request: ReadPast) -> PastPage:
        """Reply with the first piece of an incident file, or the next."""
        if (cursor := request.cursor) is None:
            if (open_history := await self._history_for(request)) is None:
                return await self._ask_upstream(request)
            if len(self._transfers) >= MAX_TRANSFERS:
                raise RequestError("busy", "too many viewers are reading the relay's past; try again")
            cursor = secrets.token_hex(12)
            work = partial(_encode_span, open_history, request)
            self._transfers[cursor] = _Transfer(work, self._children, partial(self._transfers.pop, cursor, None))
        elif cursor not in self._transfers:
            try:
                return await self._ask_upstream(request)
            except RequestError as error:
                if error.code != "not_supported":
                    raise
                raise RequestError("unavailable", "the relay has given up that transfer") from None
        data = await self._transfers[cursor].next_page()
        return PastPage(data=data, cursor=cursor if cursor in self._transfers else None)

    def close(self) -> None:
        """End every transfer, and its child."""
        for transfer in list(self._transfers.values()):
            transfer.close()

    async def _history_for(self, request: ReadPast) -> Callable[[], FleetHistory] | None:
        """Return what gives the history that serves a request best, or None if that is the upstream relay's."""
        if (history := self._history) is None:
            return None
        if not request.is_overview:
            if request.start >= self._history_start() and not self._is_of_earlier_run(request.start, history):
                return lambda: history
            with suppress(RequestError):
                if max(request.start, (await self._ask_upstream(DescribePast())).start) < await self._own_start():
                    return None
        if self.recorder is None or await self._recording_start() == inf:
            return lambda: history
        await self.recorder.write_pending()
        await self.recorder.indexer.has_caught_up.wait()
        return partial(_read_recording, self.recorder.files.path, inf if request.is_overview else request.end)

    def _is_of_earlier_run(self, moment: float, history: FleetHistory) -> bool:
        """Whether a moment is better taken from the recording, though a source has sent a backlog that covers it."""
        recorder, began = self.recorder, history.end - (time.monotonic() - self._began_at)
        return bool(recorder and recorder.files.continues and not recorder.failure) and moment < began

    async def _own_start(self) -> float:
        return min(self._history_start(), await self._recording_start())

    def _history_start(self) -> float:
        return self._history.start if self._history is not None and self._history.live.clusters else inf

    async def _recording_start(self) -> float:
        start = await run_in_daemon_thread(self.recorder.files.first_time) if self.recorder else None
        return inf if start is None else start

    async def _ask_upstream(self, request: Request[ReplyT]) -> ReplyT:
        """Ask the relay that is this one's only source."""
        stream, *others = self._session.fleet.streams
        cluster = stream.first_cluster
        if others or cluster is None or not cluster.first_relays or not stream.is_live:
            raise RequestError("not_supported", "the relay keeps no past")
        return await self._session.ask(cluster.name, replace(request, source=None))


class _Transfer:
    """One incident file on its way to a viewer. A child writes it, a few pages ahead of the viewer's requests."""

    def __init__(
        self, work: Callable[[], Iterable[bytes]], children: asyncio.Semaphore, on_close: Callable[[], object]
    ) -> None:
        self._pages: asyncio.Queue[bytes | RequestError] = asyncio.Queue(_PAGES_AHEAD)
        self._on_close = on_close
        self._task = asyncio.create_task(self._fill(work, children))
        self._expiry: asyncio.TimerHandle | None = None

    async def next_page(self) -> bytes:
        """Return the next page. The transfer closes after the last, at a failure, and if the viewer gives up."""
        if self._expiry is not None:
            self._expiry.cancel()
        try:
            page = await self._pages.get()
        except asyncio.CancelledError:
            self.close()
            raise
        if isinstance(page, RequestError):
            self.close()
            raise page
        if page:
            self._expiry = asyncio.get_running_loop().call_later(_ABANDONED_AFTER_S, self.close)
        else:
            self.close()
        return page

    def close(self) -> None:
        self._task.cancel()
        self._on_close()

    async def _fill(self, work: Callable[[], Iterable[bytes]], children: asyncio.Semaphore) -> None:
        from jobtop.timing.forked_work import output_of_child

        try:
            async with children, aclosing(output_of_child(work, PAGE_BYTES)) as pages:
                async for page in pages:
                    await self._pages.put(page)
        except OSError as error:
            await self._pages.put(RequestError("failed", str(error)))
        else:
            await self._pages.put(b"")


# In the child.


def _read_recording(path: Path, until: float) -> FleetHistory:
    from jobtop.history.index.reading import read_recording

    return read_recording(path, until)


def _encode_span(open_history: Callable[[], FleetHistory], request: ReadPast) -> Iterator[bytes]:
    """Return the gzipped incident file that a request asks for."""
    from jobtop.export.files import gzip_pieces
    from jobtop.recording.incident import encode_incident, encode_overview

    history, start, end = open_history(), request.start, max(request.start, request.end)
    if request.is_overview:
        lines = encode_overview(history.live)
    else:
        if start > history.end + _LAG_S:
            raise ValueError("the relay has nothing of that time, since its recording had stopped")
        if extra := min(request.extra_events, MAX_EXTRA_EVENTS):
            start, end = history.span_around(start, extra)[0], history.span_around(end, extra)[1]
        lines = encode_incident(history, start, max(end, history.start), job=request.job, max_rows=request.max_rows)
    return gzip_pieces(lines, _GZIP_LEVEL)
