"""Answers requests for logs from text that a source fetches, such as a container's last lines."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from jobtop.bounded_dict import put_bounded
from jobtop.errors import SourceError
from jobtop.joblogs import pages
from jobtop.joblogs.file import JobLogFile
from jobtop.protocol.requests import LogPage, ReadLog, RequestError

FETCH_INTERVAL_S = 2.0
FETCH_TIMEOUT_S = 25.0
MAX_TEXT_BYTES = 2**20
MAX_TEXTS = 16
MAX_FETCHES = 32
"""How many logs may be fetched within one interval."""

_LogKey = tuple[str | None, str, str | None, str]


class LogText(NamedTuple):
    """The end of a log, as a source fetched it."""

    data: bytes
    is_partial: bool = False
    """Whether the log may have earlier lines."""


class _CachedText(NamedTuple):
    """A fetched text. It keeps its identity, the time of its first fetch, for as long as it only grows."""

    key: _LogKey
    identity: int
    text: LogText

    def open(self) -> JobLogFile:
        data = self.text.data
        return JobLogFile(lambda length, offset: data[offset : offset + length], len(data), (self.identity,))

    def page(self, request: ReadLog) -> LogPage:
        return replace(pages.page_of(self.open(), request), is_partial=self.text.is_partial)


class FetchedLogs:
    """Pages, follows and searches a source's own logs, given a function that fetches the end of one.

    A log is fetched at most once in each interval, however many ask for it, and only while somebody does. The function
    may raise `SourceError` or `RequestError`.
    """

    def __init__(self, fetch: Callable[[ReadLog], Awaitable[LogText]], interval_s: float = FETCH_INTERVAL_S) -> None:
        self._fetch = fetch
        self._interval_s = interval_s
        self._cache: dict[int, _CachedText] = {}
        """The texts by identity, from the least recently used to the most."""
        self._fetches: dict[_LogKey, asyncio.Task[_CachedText]] = {}
        """The fetches that are under way, or that ended within the interval."""

    async def read_log(self, request: ReadLog) -> LogPage:
        """Wait for a change for as long as the request allows, and return the page."""
        deadline = time.monotonic() + request.wait_s
        shown, is_following = self._find_shown(request)
        if shown is None:
            return (await self._latest(request)).page(request)
        while not pages.differs(shown.open(), request) and (left_s := deadline - time.monotonic()) > 0:
            # Once the log's start has moved on, a reader who has scrolled keeps the text that they are reading.
            if is_following or shown.identity == self._newest_identity(shown.key):
                latest = await self._latest(request)
                if latest != shown and (is_following or latest.identity == shown.identity):
                    return latest.page(request)
            await asyncio.sleep(min(left_s, self._interval_s / 4))
        return shown.page(request)

    def _find_shown(self, request: ReadLog) -> tuple[_CachedText | None, bool]:
        """Return the text that a request's position is in, if that is still cached, and whether its end is followed."""
        for cached in self._texts_of(_key_of(request)):
            if (is_following := pages.is_following(cached.open(), request)) is not None:
                if not is_following:
                    self._mark_used(cached)
                return cached, is_following
        return None, True

    async def _latest(self, request: ReadLog) -> _CachedText:
        key = _key_of(request)
        if key not in self._fetches:
            if len(self._fetches) >= MAX_FETCHES:
                raise RequestError("busy", f"{MAX_FETCHES} other logs are being fetched")
            self._fetches[key] = asyncio.create_task(self._fetch_and_cache(request))
            self._fetches[key].add_done_callback(partial(self._expire_later, key))
        return await asyncio.shield(self._fetches[key])

    async def _fetch_and_cache(self, request: ReadLog) -> _CachedText:
        try:
            async with asyncio.timeout(FETCH_TIMEOUT_S):
                text = _bounded(await self._fetch(request))
        except TimeoutError:
            raise SourceError(f"The log did not come in {FETCH_TIMEOUT_S:g} s.") from None
        key = _key_of(request)
        before = self._cache.get(self._newest_identity(key))
        has_only_grown = before is not None and text.data.startswith(before.text.data)
        cached = _CachedText(key, before.identity if before and has_only_grown else time.monotonic_ns(), text)
        self._mark_used(cached)
        return cached

    def _expire_later(self, key: _LogKey, fetch: asyncio.Task[_CachedText]) -> None:
        fetch.get_loop().call_later(self._interval_s, self._fetches.pop, key)
        if not fetch.cancelled():
            # Or asyncio would log the error of a fetch that nobody waits for any more.
            fetch.exception()

    def _mark_used(self, cached: _CachedText) -> None:
        self._cache.pop(cached.identity, None)
        put_bounded(self._cache, cached.identity, cached, MAX_TEXTS)

    def _texts_of(self, key: _LogKey) -> list[_CachedText]:
        return [cached for cached in self._cache.values() if cached.key == key]

    def _newest_identity(self, key: _LogKey) -> int:
        return max((cached.identity for cached in self._texts_of(key)), default=0)


def _key_of(request: ReadLog) -> _LogKey:
    return request.source, request.job, request.process, request.log


def _bounded(text: LogText) -> LogText:
    """Return a text's last whole lines that fit the bound, or the end of its last line."""
    if len(text.data) <= MAX_TEXT_BYTES:
        return text
    end = text.data[-MAX_TEXT_BYTES:]
    return LogText(end.partition(b"\n")[2] or end, is_partial=True)
