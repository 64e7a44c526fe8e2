"""The widget that shows a job's log files, one at a time."""

import re
from functools import partial
from typing import ClassVar, Literal

from textual.binding import BindingType

from jobtop.joblogs.tail import JobLogTail
from jobtop.protocol.requests import LogPage, ReadLog
from jobtop.text.sanitize import sanitize
from jobtop.text.units import format_age, format_size
from jobtop.ui.bindings import bind
from jobtop.ui.context import UiContext
from jobtop.ui.styled_text import Line, centre_lines, clip, join_lines, text_width, wrap
from jobtop.ui.widgets.border import Content, scroll_thumb
from jobtop.ui.widgets.scrollable import Scrollable, clamp
from jobtop.views.log_files import LogFiles

HUNG_AFTER_S = 3
"""How late a reply may be before the viewer warns of it."""


class JobLogViewer(Scrollable):
    """Draws the page that a `JobLogTail` has read, with search matches highlighted."""

    BINDINGS: ClassVar[list[BindingType]] = bind("left", "right")

    def __init__(self, context: UiContext, files: LogFiles) -> None:
        super().__init__(context, id="log")
        self.search_text = ""
        self._files = files
        self._index = 0
        self._left = 0
        """How many characters are scrolled off to the left."""
        self._tail: JobLogTail | None = None

    @property
    def tail(self) -> JobLogTail:
        """The reader of the current file, started on first use."""
        if self._tail is None:
            files = self._files
            self._tail = JobLogTail(
                partial(self.context.session.ask, files.cluster_name),
                ReadLog(job=files.job, process=files.process, log=files.paths[self._index]),
                self._show_new_page,
            )
        return self._tail

    def switch_file(self, step: int) -> None:
        """Show the next file, or with -1 the previous."""
        self.tail.close()
        self._index, self._left, self._tail = (self._index + step) % len(self._files.paths), 0, None
        self.redraw()

    def on_unmount(self) -> None:
        self.tail.close()

    def move(self, lines: int) -> None:
        self.tail.move(lines)

    def search(self, text: str, direction: Literal[-1, 0, 1] = 0) -> None:
        """Go to the next match (1), the previous (-1) or the nearest (0). An empty text ends the search."""
        self.search_text = text
        self.tail.search(text, direction)

    def action_left(self) -> None:
        self._left = max(0, self._left - self.size.width // 2)
        self.redraw()

    def action_right(self) -> None:
        longest = (self.tail.page or LogPage()).longest
        self._left = clamp(self._left + self.size.width // 2, 0, longest - self.size.width // 4)
        self.redraw()

    def _show_new_page(self, is_after_search: bool) -> None:
        """Redraw, and after a search, scroll sideways to the match."""
        page, rows = self.tail.page, self.tail.rows
        if is_after_search and page and page.matched_row is not None and page.matched_row < len(rows):
            found = self._pattern().search(sanitize(rows[page.matched_row]))
            is_beyond = found and text_width(found.string[: found.end()]) > self.size.width - 5
            self._left = max(0, found.start() - self.size.width // 4) if found and is_beyond else 0
        self.redraw()

    def heading(self) -> Line:
        paths = self._files.paths
        path, room = sanitize(paths[self._index]), max(10, self.size.width - 14)
        position = [(f"{self._index + 1}/{len(paths)} ", "accent")] if len(paths) > 1 else []
        # The end of a path says the most.
        return [*position, (path if len(path) <= room else "…" + path[1 - room :], "bold frame-focus")]

    def draw_content(self, width: int, height: int) -> Content:
        self.tail.resize(height, self._left + 2 * width)
        is_local = self.context.session.reads_log_files(self._files.cluster_name)
        page, problem, warning = self.tail.page, self._problem(is_local=is_local), self._warning(is_local=is_local)
        origin: Line = [("read on this machine", "muted")] if is_local else []
        if page is None or problem or not page.size:
            text = warning or problem or ("Reading…" if page is None else "The file is empty.")
            role = "warning" if warning or problem else "muted"
            lines = [[(piece, role)] for piece in wrap(text, width)]
            return Content(centre_lines(lines, width, height), bottom_left=origin)
        body = [
            self._draw_row(row, width, is_current=index == page.matched_row) for index, row in enumerate(self.tail.rows)
        ]
        state = ("● following", "success") if page.is_following else (f"{100 * page.end // page.size}%", "text")
        status = join_lines([[(warning, "warning") if warning else state], [(format_size(page.size), "muted")], origin])
        return Content(body, bottom_left=status, bottom_right=self._search_note(), thumb=_thumb(page, height))

    def _problem(self, *, is_local: bool) -> str:
        """Return why the log cannot be shown, if that is so."""
        error = self.tail.error
        if error is None or self.tail.is_interrupted:
            return ""
        reason, cluster = sanitize(str(error)), self.context.live_fleet.clusters.get(self._files.cluster_name)
        if error.code == "not_supported":
            return f"The log is on another machine, and cannot be read from here: {reason}."
        if is_local and cluster is not None and cluster.first_relays and not cluster.is_from_file:
            return f"{reason} The server does not serve logs, so they are read on this machine."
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

    def _pattern(self) -> re.Pattern[str]:
        return re.compile(f"({re.escape(sanitize(self.search_text))})", re.IGNORECASE | re.ASCII)

    def _draw_row(self, row: str, width: int, *, is_current: bool) -> Line:
        text = sanitize(row[self._left : self._left + 2 * width])
        pieces = self._pattern().split(text) if self.search_text else [text]
        # The pattern has one group, so every second piece is a match.
        roles = ("bold text" if is_current else "text", "reverse warning" if is_current else "reverse accent")
        return clip([(piece, roles[index % 2]) for index, piece in enumerate(pieces) if piece], width)


def _thumb(page: LogPage, height: int) -> range:
    """Estimate the scrollbar's thumb. Rows are never counted, so it assumes that all are like those shown."""
    shown = max(1, page.end - page.start)
    if shown >= page.size:
        return range(0)
    return scroll_thumb(page.start * height // shown, height, max(height + 1, page.size * height // shown))
