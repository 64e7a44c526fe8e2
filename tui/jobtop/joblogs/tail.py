"""Follows, scrolls and searches a job log, in a thread of its own.

A call to a network file system can hang for ever. Nothing waits for this thread, not even the program's exit.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import NamedTuple

from jobtop.joblogs.file import JobLogError, JobLogFile, open_job_log

POLL_INTERVAL_S = 0.5
MAX_MOVE_ROWS = 10_000
"""A move of more rows than this goes all the way."""
_SEARCH_BYTES = 2**20
_SAMPLE_BYTES = 256


class JobLogPage(NamedTuple):
    """The rows of a job log that fit the screen, and where in the file they are."""

    rows: tuple[str, ...] = ()
    """Outside text."""
    matched_row: int | None = None
    start: int = 0
    end: int = 0
    size: int = 0
    is_following: bool = True
    problem: str | None = None


class JobLogTail:
    """Keeps `page` current for one job log. Its methods only queue work for the thread, and never block."""

    def __init__(self, path: str, on_answer: Callable[[], object]) -> None:
        """Start the thread, which calls `on_answer` after each request. The file's growth shows only in `page`."""
        self.page: JobLogPage | None = None
        self.search_note = ""
        self._path = path
        self._on_answer = on_answer
        self._requests: SimpleQueue[Callable[[JobLogFile], None]] = SimpleQueue()
        self._is_closed = False
        self._alive_at = time.monotonic()
        self._height = 0
        self._top: int | None = None
        """None while following."""
        self._match: int | None = None
        self._identity: object = None
        self._size = self._sample_start = 0
        self._sample = b""
        """The bytes that the last page began with, which stay as they are while a log only grows."""
        self._page_key: object = None
        """What `page` was read from. It is read again only when this changes."""
        threading.Thread(target=self._run, name="log tail", daemon=True).start()

    @property
    def unresponsive_s(self) -> float:
        """How long ago the thread last made progress."""
        return time.monotonic() - self._alive_at

    def close(self) -> None:
        """Let the thread end, without waiting for it."""
        self._is_closed = True

    def resize(self, height: int) -> None:
        """Set how many rows a page has."""
        if height != self._height:
            self._height = height
            self._requests.put(lambda log: None)

    def move(self, rows: int) -> None:
        """Scroll down by this many rows, or up if negative. Reaching the end follows the file again."""
        self._requests.put(partial(self._move, rows))

    def search(self, text: str, direction: int = 0) -> None:
        """Go to the next match, the previous, or with no direction the nearest. Any later request stops it."""
        self._requests.put(partial(self._search, text.encode(errors="replace"), direction))

    def _run(self) -> None:
        while not self._is_closed:
            request = None
            with suppress(Empty):
                request = self._requests.get(timeout=POLL_INTERVAL_S)
            try:
                # Opened afresh each time, which is what makes NFS ask the server, and follows a replaced file.
                with open_job_log(self._path) as log:
                    self._poll(log, request)
            except JobLogError as error:
                self.page, self._page_key = JobLogPage(problem=str(error)), None
            self._alive_at = time.monotonic()
            if request is not None and not self._is_closed:
                self._on_answer()

    def _poll(self, log: JobLogFile, request: Callable[[JobLogFile], None] | None) -> None:
        if self._is_rotated(log):
            self._identity = log.identity
            self._top = self._match = self._page_key = None
            self.search_note = ""
            self._update_page(log)
        if request is not None:
            request(log)
        self._update_page(log)

    def _is_rotated(self, log: JobLogFile) -> bool:
        """Whether the file was replaced, or truncated, even if it has since grown past its old size."""
        if log.identity != self._identity or log.size < self._size:
            return True
        return log.read(self._sample_start, self._sample_start + len(self._sample)) != self._sample

    def _update_page(self, log: JobLogFile) -> None:
        wanted = (log.size, log.modified_ns, self._top, self._match, self._height)
        if wanted != self._page_key:
            page = self._read_page(log)
            self._size, self._sample_start = log.size, page.start
            self._sample = log.read(page.start, min(page.end, page.start + _SAMPLE_BYTES))
            self.page, self._page_key = page, wanted

    def _read_page(self, log: JobLogFile) -> JobLogPage:
        top = start = self._last_top(log) if self._top is None else self._top
        rows: list[str] = []
        matched_row = None
        while start < log.size and len(rows) < self._height:
            end = log.row_end(start)
            around = self._match if self._match is not None and start <= self._match < end else None
            if around is not None:
                matched_row = len(rows)
            rows.append(log.text(start, end, around))
            start = end
        return JobLogPage(tuple(rows), matched_row, start=top, end=start, size=log.size, is_following=self._top is None)

    def _last_top(self, log: JobLogFile) -> int:
        return _step(log, log.size, -self._height)

    def _move(self, rows: int, log: JobLogFile) -> None:
        last_top, self.search_note = self._last_top(log), ""
        if abs(rows) > MAX_MOVE_ROWS:
            top = 0 if rows < 0 else last_top
        else:
            top = _step(log, last_top if self._top is None else self._top, rows)
        self._top = None if rows > 0 and top >= last_top else min(top, last_top)

    def _search(self, needle: bytes, direction: int, log: JobLogFile) -> None:
        if not needle:
            self._match, self.search_note = None, ""
            return
        page = self.page or JobLogPage()
        # The newest match is the one wanted in a log that is being followed.
        is_backward = direction < 0 or (direction == 0 and self._top is None)
        origin = page.start
        if direction and self._match is not None and page.matched_row is not None:
            row = log.row_start(self._match)
            origin = row if is_backward else log.row_end(row)
        elif is_backward:
            origin = log.size if self._top is None else page.end
        searched = 0
        for start, end in _ranges(origin, log.size, is_backward):
            if self._is_closed or not self._requests.empty():
                self.search_note = "search stopped"
                return
            self._alive_at, self.search_note = time.monotonic(), f"searching {100 * searched // log.size}%"
            searched += end - start
            if (found := log.find(needle, start, end, is_backward=is_backward)) is not None:
                has_wrapped = (found >= origin) == is_backward
                self.search_note = f"continued from the {'end' if is_backward else 'start'}" if has_wrapped else ""
                self._match = found
                self._top = min(_step(log, log.row_start(found), -(self._height // 2)), self._last_top(log))
                return
        self._match, self.search_note = None, "no match"


def _step(log: JobLogFile, offset: int, rows: int) -> int:
    """Return the offset of the row that is this many rows after the one at `offset`, or before it if negative."""
    for _ in range(abs(rows)):
        if offset == (0 if rows < 0 else log.size):
            break
        offset = log.row_start(offset - 1) if rows < 0 else log.row_end(offset)
    return offset


def _ranges(origin: int, size: int, is_backward: bool) -> Iterator[tuple[int, int]]:
    """Yield the byte ranges to search: from `origin` to one end of the file, then from the other end back to it."""
    before, after = (0, origin), (origin, size)
    for low, high in (before, after) if is_backward else (after, before):
        starts = range(low, high, _SEARCH_BYTES)
        for start in reversed(starts) if is_backward else starts:
            yield start, min(high, start + _SEARCH_BYTES)
