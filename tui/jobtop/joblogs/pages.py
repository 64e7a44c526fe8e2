"""Scrolls and searches a job log, and gives the page that results.

Nothing is kept between requests: each brings the position that the last page gave. So a reconnection loses nothing.
"""

import time
from collections.abc import Iterator
from itertools import islice
from typing import Annotated
from zlib import crc32

from msgspec import Meta, Struct, json

from jobtop.joblogs.file import JobLogFile, open_job_log
from jobtop.protocol.requests import MAX_LOG_MOVE_ROWS, MAX_LOG_ROWS, UNDECODABLE, LogPage, ReadLog

MAX_PAGE_CHARS = 2**20
SEARCH_SLICE_S = 0.25
"""How long one request searches before it replies with its progress."""
_SEARCH_BYTES = 2**20
_SAMPLE_BYTES = 256

_Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]


class _Search(Struct, array_like=True):
    """A search that is under way."""

    origin: _Count
    size: _Count
    """The file's size when the search began."""
    is_backward: bool
    ranges_done: _Count = 0


class _Position(Struct, array_like=True, kw_only=True):
    """Where a page is in its file, and the checksums that show what has changed since. It comes from the viewer."""

    start: _Count
    end: _Count
    size: _Count
    columns: _Count
    is_following: bool
    match: _Count | None
    search: _Search | None
    search_note: str
    version: int
    identity: int
    """A checksum of the file's identity and the page's first bytes, which stay the same while a log only grows."""
    rows_checksum: int


def has_changed(request: ReadLog) -> bool:
    """Return whether a log file has changed since the request's position, or raise `JobLogError`."""
    # Opened afresh each time, which is what makes NFS ask the server, and follows a replaced file.
    with open_job_log(request.log, request.owner) as log:
        return differs(log, request)


def read_page(request: ReadLog) -> LogPage:
    """Return the page of a log file that a request asks for, or raise `JobLogError`."""
    with open_job_log(request.log, request.owner) as log:
        return page_of(log, request)


def differs(log: JobLogFile, request: ReadLog) -> bool:
    """Return whether an open log has changed since the request's position."""
    position = _valid_position(log, request.position)
    return position is None or position.version != _version(log)


def is_following(log: JobLogFile, request: ReadLog) -> bool | None:
    """Return whether the request's position follows the end of an open log, or None if it is not in that log."""
    position = _valid_position(log, request.position)
    return None if position is None else position.is_following


def page_of(log: JobLogFile, request: ReadLog) -> LogPage:
    """Carry out a request's move or search in an open log, and return the page there."""
    pager = _Pager(log, request)
    if request.move:
        pager.move(request.move)
    if request.search is not None:
        pager.search(request.search.encode(), request.direction, resumes=request.resumes_search)
    return pager.page()


class _Pager:
    """The place in an open log, for the length of one request."""

    def __init__(self, log: JobLogFile, request: ReadLog) -> None:
        self._log = log
        self._height = request.rows
        self._columns = min(request.columns, MAX_PAGE_CHARS // max(1, request.rows))
        self._last_top = _step(log, log.size, -self._height)
        self._before = before = _valid_position(log, request.position)
        self._top = None if before is None or before.is_following else before.start
        """The offset of the first row, or None while following."""
        self._match = before.match if before else None
        self._search: _Search | None = None
        self._note = ""
        if before is not None:
            self._note = "search stopped" if before.search else before.search_note

    def move(self, rows: int) -> None:
        """Scroll down by this many rows, or up if negative. Reaching the end follows the file again."""
        if abs(rows) > MAX_LOG_MOVE_ROWS:
            top = 0 if rows < 0 else self._last_top
        else:
            top = _step(self._log, self._bounds()[0], rows)
        self._top = None if rows > 0 and top >= self._last_top else min(top, self._last_top)
        self._note = ""

    def search(self, needle: bytes, direction: int, *, resumes: bool) -> None:
        """Go to the next match, the previous, or with no direction the nearest; or get as far as time allows."""
        if not needle:
            self._match, self._note = None, ""
            return
        log, deadline = self._log, time.monotonic() + SEARCH_SLICE_S
        unfinished = self._before.search if resumes and self._before else None
        search = unfinished or self._new_search(direction)
        for start, end in islice(_ranges(search), search.ranges_done, None):
            if (found := log.find(needle, start, end, is_backward=search.is_backward)) is not None:
                has_wrapped = (found >= search.origin) == search.is_backward
                self._note = f"continued from the {'end' if search.is_backward else 'start'}" if has_wrapped else ""
                self._match = found
                self._top = min(_step(log, log.row_start(found), -(self._height // 2)), self._last_top)
                return
            search.ranges_done += 1
            if time.monotonic() >= deadline:
                percent = min(99, 100 * search.ranges_done * _SEARCH_BYTES // log.size)
                self._search, self._note = search, f"searching {percent}%"
                return
        self._match, self._note = None, "no match"

    def page(self) -> LogPage:
        """Return the page at the present place."""
        log, (start, end) = self._log, self._bounds()
        rows, matched_row, longest = _read_rows(log, start, end, self._match, self._columns)
        position = _Position(
            start=start,
            end=end,
            size=log.size,
            columns=self._columns,
            is_following=self._top is None,
            match=self._match,
            search=self._search,
            search_note=self._note,
            version=_version(log),
            identity=_identity(log, start, end),
            rows_checksum=_checksum(rows),
        )
        known = {row: index for index, row in enumerate(self._rows_before())}
        return LogPage(
            position=json.encode(position).decode(),
            rows=tuple(known.get(row, row) for row in rows),
            matched_row=matched_row,
            longest=longest,
            start=start,
            end=end,
            size=log.size,
            is_following=self._top is None,
            is_searching=self._search is not None,
            search_note=self._note,
        )

    def _bounds(self) -> tuple[int, int]:
        start = self._last_top if self._top is None else self._top
        return start, _step(self._log, start, self._height)

    def _new_search(self, direction: int) -> _Search:
        log, (start, end) = self._log, self._bounds()
        # The newest match is the one wanted in a log that is being followed.
        is_backward = direction < 0 or (direction == 0 and self._top is None)
        if direction and self._match is not None and start <= self._match < end:
            row = log.row_start(self._match)
            origin = row if is_backward else log.row_end(row)
        else:
            origin = end if is_backward else start
        return _Search(origin, log.size, is_backward)

    def _rows_before(self) -> list[str]:
        """Return the rows that the viewer has, or none if the file no longer gives those."""
        if (before := self._before) is None:
            return []
        rows, _, _ = _read_rows(self._log, before.start, before.end, before.match, before.columns)
        return rows if _checksum(rows) == before.rows_checksum else []


def _valid_position(log: JobLogFile, encoded: str) -> _Position | None:
    """Decode a position. Return None if there is none, or if the file was replaced or truncated since."""
    try:
        position = json.decode(encoded, type=_Position)
    except UNDECODABLE:
        return None
    search = position.search or _Search(0, 0, is_backward=False)
    if max(position.start, position.end, position.size, search.origin, search.size) > log.size:
        return None
    return position if position.identity == _identity(log, position.start, position.end) else None


def _identity(log: JobLogFile, start: int, end: int) -> int:
    return _checksum((log.identity, log.read(start, min(end, start + _SAMPLE_BYTES))))


def _version(log: JobLogFile) -> int:
    return _checksum((log.size, log.modified_ns))


def _checksum(value: object) -> int:
    return crc32(json.encode(value))


def _read_rows(
    log: JobLogFile, start: int, end: int, match: int | None, columns: int
) -> tuple[list[str], int | None, int]:
    """Return the rows between two offsets, the index of the one that holds the match, and the longest's length.

    Each but that one is cut to `columns` characters.
    """
    rows: list[str] = []
    matched_row, longest = None, 0
    while start < end and len(rows) < MAX_LOG_ROWS:
        row_end = min(end, log.row_end(start))
        if match is not None and start <= match < row_end:
            matched_row, text = len(rows), log.text(start, row_end, match)
            rows.append(text)
        else:
            text = log.text(start, row_end)
            rows.append(text[:columns])
        start, longest = row_end, max(longest, len(text))
    return rows, matched_row, longest


def _step(log: JobLogFile, offset: int, rows: int) -> int:
    """Return the offset of the row that is this many rows after the one at `offset`, or before it if negative."""
    for _ in range(abs(rows)):
        if offset == (0 if rows < 0 else log.size):
            break
        offset = log.row_start(offset - 1) if rows < 0 else log.row_end(offset)
    return offset


def _ranges(search: _Search) -> Iterator[tuple[int, int]]:
    """Yield the byte ranges to search: from its origin to one end of the file, then from the other end back to it."""
    before, after = (0, search.origin), (search.origin, search.size)
    for low, high in (before, after) if search.is_backward else (after, before):
        starts = range(low, high, _SEARCH_BYTES)
        for start in reversed(starts) if search.is_backward else starts:
            yield start, min(high, start + _SEARCH_BYTES)
