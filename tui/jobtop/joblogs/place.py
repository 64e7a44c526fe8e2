"""A reader's place in a log, and the requests that move it.

A server knows only whole rows. The reader wraps them and counts their lines, so wrapping needs nothing of a server.
"""

from bisect import bisect_right
from collections.abc import Awaitable, Callable
from itertools import accumulate
from typing import NamedTuple

from msgspec.structs import replace

from jobtop.protocol.requests import MAX_LOG_MOVE_ROWS, LogPage, ReadLog, RequestError

Ask = Callable[[ReadLog], Awaitable[LogPage]]
CountLines = Callable[[str], int]
"""Returns how many lines of the screen a row fills."""


class Place(NamedTuple):
    """A page, and the part of it that is in sight."""

    page: LogPage
    rows: list[str]
    """The page's rows, with none given by number. They are outside text."""
    skipped_lines: int = 0
    """How many wrapped lines of the page are above the screen. A page that follows the log shows its last lines."""

    def top_line(self, line_count: int, height: int) -> int:
        """Return the first line in sight, given how many lines the page fills."""
        last_top = max(0, line_count - height)
        return last_top if self.page.is_following else min(self.skipped_lines, last_top)


async def read_from(ask: Ask, place: Place | None, request: ReadLog) -> Place:
    """Send a request from a place, and return the place that it leads to."""
    page = await ask(replace(request, position=place.page.position if place else ""))
    return Place(page, expand_rows(page, place.rows if place else []))


def expand_rows(page: LogPage, before: list[str]) -> list[str]:
    """Return a page's rows as text, taking from `before` those that it gives by number."""
    if any(isinstance(row, int) and row >= len(before) for row in page.rows):
        raise RequestError("invalid", "the reply refers to a row that was never sent")
    return [before[row] if isinstance(row, int) else row for row in page.rows]


async def move_by_lines(ask: Ask, place: Place, request: ReadLog, count_lines: CountLines) -> Place:
    """Carry out a request's move in wrapped lines, where a server would count rows."""
    lines, height, plain = request.move, request.rows, replace(request, move=0)
    if abs(lines) > MAX_LOG_MOVE_ROWS or (place.page.is_following and lines > 0):
        return await read_from(ask, place, request)
    top = place.top_line(sum(map(count_lines, place.rows)), height) + lines
    if place.page.is_following:
        place = await _start_page_at(ask, place, plain, 0)
    # Each turn passes at least one row, so only a faulty server could use them all up.
    for _ in range(abs(lines) + height):
        page, starts = place.page, list(accumulate(map(count_lines, place.rows), initial=0))
        if page.is_following:
            break
        if top < 0 and page.start > 0:
            most = min(-top, max(1, height - 1))
            below, place = place, await _start_page_at(ask, place, plain, -most)
            top += sum(map(count_lines, place.rows[: _count_rows_above(place, below, most)]))
        elif top + height > starts[-1] and page.end < page.size:
            row = max(0, bisect_right(starts, top) - 1)
            place, top = await _start_page_at(ask, place, plain, row), top - starts[row]
        elif lines > 0 and top + height >= starts[-1] and page.end >= page.size:
            return await read_from(ask, place, replace(plain, move=MAX_LOG_MOVE_ROWS + 1))
        else:
            break
    return place._replace(skipped_lines=max(0, top))


async def _start_page_at(ask: Ask, place: Place, plain: ReadLog, row: int) -> Place:
    """Return the page that starts at a row of this page, or above it if negative, and does not follow the log."""
    # A move stops at the last full page. A page of no rows can go anywhere, and the next request reads from there.
    move = row - len(place.rows) if place.page.is_following else row
    if move:
        place = await read_from(ask, place, replace(plain, rows=0, move=move))
    return await read_from(ask, place, plain)


def _count_rows_above(upper: Place, lower: Place, most: int) -> int:
    """Return how many rows one page starts above another, after a move that the log's start may have cut short."""
    if upper.page.start == 0:
        for count in range(min(most, len(upper.rows) - 1), 0, -1):
            if all(mine == theirs for mine, theirs in zip(upper.rows[count:], lower.rows, strict=False)):
                return count
    return most
