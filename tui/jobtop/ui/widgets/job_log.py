"""The widget that shows a job's log files, one at a time."""

import re
from collections.abc import Sequence
from typing import ClassVar

from textual.binding import BindingType

from jobtop.joblogs.tail import JobLogPage, JobLogTail
from jobtop.text.sanitize import sanitize
from jobtop.text.units import format_age, format_size
from jobtop.ui.bindings import bind
from jobtop.ui.context import UiContext
from jobtop.ui.styled_text import Line, centre_lines, clip, join_lines, text_width, wrap
from jobtop.ui.widgets.border import Content, scroll_thumb
from jobtop.ui.widgets.scrollable import Scrollable, clamp

HUNG_AFTER_S = 3
"""How long a read may take before the viewer warns that the file system does not answer."""


class JobLogViewer(Scrollable):
    """Draws the page that a `JobLogTail` has read in its thread, with search matches highlighted."""

    BINDINGS: ClassVar[list[BindingType]] = bind("left", "right")

    def __init__(self, context: UiContext, paths: Sequence[str]) -> None:
        super().__init__(context, id="log")
        self.paths = paths
        self.search_text = ""
        self._index = 0
        self._left = 0
        """How many characters are scrolled off to the left."""
        self._should_scroll_to_match = False
        self._tail: JobLogTail | None = None

    @property
    def tail(self) -> JobLogTail:
        """The reader of the current file, started on first use."""
        if self._tail is None:
            self._tail = JobLogTail(self.paths[self._index], lambda: self.call_later(self._show_new_page))
        return self._tail

    def switch_file(self, step: int) -> None:
        """Show the next file, or with -1 the previous."""
        self.tail.close()
        self._index, self._left, self._tail = (self._index + step) % len(self.paths), 0, None
        self.redraw()

    def on_unmount(self) -> None:
        self.tail.close()

    def move(self, lines: int) -> None:
        self.tail.move(lines)

    def search(self, text: str, direction: int = 0) -> None:
        """Go to the next match (1), the previous (-1) or the nearest (0). An empty text ends the search."""
        self.search_text, self._should_scroll_to_match = text, bool(text)
        self.tail.search(text, direction)

    def action_left(self) -> None:
        self._left = max(0, self._left - self.size.width // 2)
        self.redraw()

    def action_right(self) -> None:
        longest = max(map(len, (self.tail.page or JobLogPage()).rows), default=0)
        self._left = clamp(self._left + self.size.width // 2, 0, longest - self.size.width // 4)
        self.redraw()

    def _show_new_page(self) -> None:
        """Redraw, and after a search, scroll sideways to the match."""
        page = self.tail.page
        if self._should_scroll_to_match and page and page.matched_row is not None:
            found = self._pattern().search(sanitize(page.rows[page.matched_row]))
            is_beyond = found and text_width(found.string[: found.end()]) > self.size.width - 5
            self._left = max(0, found.start() - self.size.width // 4) if found and is_beyond else 0
        self._should_scroll_to_match = False
        self.redraw()

    def heading(self) -> Line:
        path, room = sanitize(self.paths[self._index]), max(10, self.size.width - 14)
        position = [(f"{self._index + 1}/{len(self.paths)} ", "accent")] if len(self.paths) > 1 else []
        # The end of a path says the most.
        return [*position, (path if len(path) <= room else "…" + path[1 - room :], "bold frame-focus")]

    def draw_content(self, width: int, height: int) -> Content:
        self.tail.resize(height)
        page, unresponsive_s = self.tail.page, self.tail.unresponsive_s
        hang = (
            f"▲ no answer from the file system for {format_age(unresponsive_s)}"
            if unresponsive_s > HUNG_AFTER_S
            else ""
        )
        if page is None or page.problem or not page.size:
            text = "Reading…" if page is None else page.problem or "The file is empty."
            role = "warning" if hang or (page and page.problem) else "muted"
            return Content(centre_lines([[(piece, role)] for piece in wrap(hang or text, width)], width, height))
        body = [self._draw_row(row, width, is_current=index == page.matched_row) for index, row in enumerate(page.rows)]
        state = ("● following", "success") if page.is_following else (f"{100 * page.end // page.size}%", "text")
        status = join_lines([[(hang, "warning") if hang else state], [(format_size(page.size), "muted")]])
        return Content(body, bottom_left=status, bottom_right=self._search_note(), thumb=_thumb(page, height))

    def _search_note(self) -> Line:
        if not self.search_text:
            return []
        outcome = self.tail.search_note
        return join_lines([[(f"/{sanitize(self.search_text)}", "accent")], [(outcome, "warning")] if outcome else []])

    def _pattern(self) -> re.Pattern[str]:
        return re.compile(f"({re.escape(sanitize(self.search_text))})", re.IGNORECASE | re.ASCII)

    def _draw_row(self, row: str, width: int, *, is_current: bool) -> Line:
        text = sanitize(row[self._left : self._left + 2 * width])
        pieces = self._pattern().split(text) if self.search_text else [text]
        # The pattern has one group, so every second piece is a match.
        roles = ("bold text" if is_current else "text", "reverse warning" if is_current else "reverse accent")
        return clip([(piece, roles[index % 2]) for index, piece in enumerate(pieces) if piece], width)


def _thumb(page: JobLogPage, height: int) -> range:
    """Estimate the scrollbar's thumb. Rows are never counted, so it assumes that all are like those shown."""
    shown = max(1, page.end - page.start)
    if shown >= page.size:
        return range(0)
    return scroll_thumb(page.start * height // shown, height, max(height + 1, page.size * height // shown))
