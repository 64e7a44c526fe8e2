"""Reads a job's logs, one at a time, and draws the page. The log's screen and its pane both show one of these."""

import re
from collections.abc import Callable
from functools import lru_cache, partial
from itertools import accumulate, islice, pairwise
from typing import Literal

from rich.cells import chop_cells

from jobtop.joblogs.tail import JobLogTail
from jobtop.protocol.events import MAX_TEXT_CHARS
from jobtop.protocol.requests import LogPage, ReadLog
from jobtop.text.sanitize import sanitize
from jobtop.text.units import format_age, format_size
from jobtop.ui.context import UiContext
from jobtop.ui.styled_text import Line, centre_lines, clip, join_lines, text_width, wrap
from jobtop.ui.widgets.border import Content, scroll_thumb
from jobtop.ui.widgets.scrollable import clamp
from jobtop.views.log_files import LogFiles

HUNG_AFTER_S = 3
"""How late a reply may be before the viewer warns of it."""


class JobLogDisplay:
    """One of a job's logs as it is on screen: cut or wrapped, with search matches highlighted.

    It reads from the first `draw` until `close`, and calls `redraw` when a key's command has been answered.
    """

    def __init__(self, context: UiContext, files: LogFiles, redraw: Callable[[], None]) -> None:
        self.files = files
        self.index = files.first_shown
        self.search_text = ""
        self._context = context
        self._redraw = redraw
        self._width = self._height = 0
        self._left = 0
        """How many characters are scrolled off to the left."""
        self._tail: JobLogTail | None = None

    @property
    def tail(self) -> JobLogTail:
        """The reader of the current file, started on first use."""
        if self._tail is None:
            files = self.files
            self._tail = JobLogTail(
                partial(self._context.session.ask, files.cluster_name),
                ReadLog(job=files.job, process=files.process, log=files.paths[self.index]),
                self._show_new_page,
            )
        return self._tail

    def close(self) -> None:
        """Stop reading."""
        if self._tail is not None:
            self._tail.close()
            self._tail = None

    def switch_file(self, step: int) -> None:
        """Show the next file, or with -1 the previous."""
        self.close()
        self.index, self._left = (self.index + step) % len(self.files.paths), 0
        self._redraw()

    def toggle_wrap(self) -> None:
        """Wrap long lines or cut them again, here and in every other log."""
        self._context.wraps_logs = not self._context.wraps_logs
        self._left = 0
        self._redraw()
        if self.search_text:
            # Again, as the match can be placed only once the page has been laid out in the new way.
            self._show_new_page(is_after_search=True)

    def search(self, text: str, direction: Literal[-1, 0, 1] = 0) -> None:
        """Go to the next match (1), the previous (-1) or the nearest (0). An empty text ends the search."""
        self.search_text = text
        self.tail.search(text, direction)

    def scroll_sideways(self, direction: int) -> None:
        """Move half a screen to the right, or with -1 to the left. Wrapped lines stay."""
        if not self._context.wraps_logs:
            longest = (self.tail.page or LogPage()).longest
            self._left = clamp(self._left + direction * (self._width // 2), 0, longest - self._width // 4)
            self._redraw()

    def name(self, room: int) -> Line:
        """Draw the log's name, and which of several it is."""
        paths, room = self.files.paths, max(10, room)
        path = sanitize(paths[self.index])
        position = [(f"{self.index + 1}/{len(paths)} ", "accent")] if len(paths) > 1 else []
        # The end of a path says the most.
        return [*position, (path if len(path) <= room else "…" + path[1 - room :], "text")]

    def draw(self, width: int, height: int) -> Content:
        """Draw the page, or why there is none, with its notes."""
        self._width, self._height = width, height
        wraps, tail = self._context.wraps_logs, self.tail
        tail.count_lines = (lambda row: len(_wrap_row(row, width))) if wraps else None
        tail.resize(height, MAX_TEXT_CHARS + 1 if wraps else self._left + 2 * width)
        is_local = self._context.session.reads_log_files(self.files.cluster_name)
        page, problem, warning = tail.page, self.problem(), self._warning(is_local=is_local)
        origin: Line = [("read on this machine", "muted")] if is_local else []
        is_past = self._context.playback.moment is not None
        present: Line = [("the log as it is now", "warning")] if is_past else []
        if page is None or problem or not page.size:
            text = (
                warning
                or problem
                or ("Reading…" if page is None else "The log is empty. New lines show here as they come.")
            )
            role = "warning" if warning or problem else "muted"
            lines = [[(piece, role)] for piece in wrap(text, width)]
            return Content(centre_lines(lines, width, height), bottom_left=join_lines([present, origin]))
        state = ("● following", "success") if page.is_following else (f"{100 * page.end // page.size}%", "text")
        size = f"only the last {format_size(page.size)}" if page.is_partial else format_size(page.size)
        status = join_lines([present, [(warning, "warning") if warning else state], [(size, "muted")], origin])
        body = self._draw_wrapped(page) if wraps else self._draw_cut(page)
        return Content(body, bottom_left=status, bottom_right=self._search_note(), thumb=_thumb(page, height))

    def problem(self) -> str:
        """Return why the log cannot be shown, if that is so."""
        error = self.tail.error
        if error is None or self.tail.is_interrupted:
            return ""
        reason, cluster = sanitize(str(error)), self._context.live_fleet.clusters.get(self.files.cluster_name)
        if error.code == "not_supported":
            return f"The log is on another machine, and cannot be read from here: {reason}."
        is_local = self._context.session.reads_log_files(self.files.cluster_name)
        if is_local and cluster is not None and cluster.first_relays and not cluster.is_from_file:
            return f"{reason} The server does not serve logs, so they are read here. jobtop serve --logs serves them."
        return reason

    def _warning(self, *, is_local: bool) -> str:
        """Return why the page is not current, if that is so."""
        overdue_s = self.tail.overdue_s
        if overdue_s > HUNG_AFTER_S:
            return f"▲ no answer {'from the file system ' if is_local else ''}for {format_age(overdue_s)}"
        if self.tail.is_interrupted:
            return f"▲ {sanitize(str(self.tail.error))}; trying again"
        return ""

    def _search_note(self) -> Line:
        if not self.search_text:
            return []
        outcome = sanitize(self.tail.search_note)
        return join_lines([[(f"/{sanitize(self.search_text)}", "accent")], [(outcome, "warning")] if outcome else []])

    def _show_new_page(self, is_after_search: bool) -> None:
        """Redraw, and after a search, bring the match into sight."""
        page, rows = self.tail.page, self.tail.rows
        if is_after_search and page and page.matched_row is not None and page.matched_row < len(rows):
            row, width = rows[page.matched_row], self._width
            found = self._pattern().search(sanitize(row))
            if self._context.wraps_logs:
                above = sum(len(_wrap_row(each, width)) for each in rows[: page.matched_row])
                ends = accumulate(map(len, _wrap_row(row, width)))
                within = sum(end <= found.start() for end in ends) if found else 0
                self.tail.skip_lines(above + within - self._height // 2)
            else:
                is_beyond = found and text_width(found.string[: found.end()]) > width - 1
                self._left = max(0, found.start() - width // 4) if found and is_beyond else 0
        self._redraw()

    def _pattern(self) -> re.Pattern[str]:
        return re.compile(re.escape(sanitize(self.search_text)), re.IGNORECASE | re.ASCII)

    def _draw_cut(self, page: LogPage) -> list[Line]:
        lines = []
        for index, row in enumerate(self.tail.rows):
            text = sanitize(row[self._left : self._left + 2 * self._width])
            lines += self._highlight([text], is_current=index == page.matched_row)
        # A page that was read for a taller pane must still show the log's end.
        return [clip(line, self._width) for line in (lines[-self._height :] if page.is_following else lines)]

    def _draw_wrapped(self, page: LogPage) -> list[Line]:
        assert self.tail.place is not None
        rows = [_wrap_row(row, self._width) for row in self.tail.rows]
        top = self.tail.place.top_line(sum(map(len, rows)), self._height)
        lines = (
            line
            for index, pieces in enumerate(rows)
            for line in self._highlight(pieces, is_current=index == page.matched_row)
        )
        return list(islice(lines, top, top + self._height))

    def _highlight(self, pieces: list[str], *, is_current: bool) -> list[Line]:
        """Draw each piece of a row as a line. A match may run on from one piece to the next."""
        roles = ("bold text" if is_current else "text", "reverse warning" if is_current else "reverse accent")
        text = "".join(pieces)
        matches = self._pattern().finditer(text) if self.search_text else ()
        # Every second stretch between these is a match.
        stretches = list(pairwise([0, *(edge for match in matches for edge in match.span()), len(text)]))
        return [
            [
                (text[max(first, start) : min(last, end)], roles[index % 2])
                for index, (start, end) in enumerate(stretches)
                if max(first, start) < min(last, end)
            ]
            for first, last in pairwise(accumulate(map(len, pieces), initial=0))
        ]


@lru_cache(maxsize=512)
def _wrap_row(row: str, width: int) -> list[str]:
    """Cut a row into the lines that it fills. Every character stays, so that indentation and a search still hold."""
    text, width = sanitize(row), max(2, width)
    pieces = [text[at : at + width] for at in range(0, len(text), width)] if text.isascii() else chop_cells(text, width)
    return pieces or [""]


def _thumb(page: LogPage, height: int) -> range:
    """Estimate the scrollbar's thumb. Rows are never counted, so it assumes that all are like those shown."""
    shown = max(1, page.end - page.start)
    if shown >= page.size:
        return range(0)
    return scroll_thumb(page.start * height // shown, height, max(height + 1, page.size * height // shown))
