"""The base of every widget that jobtop draws itself."""

from itertools import zip_longest

from rich.segment import Segment
from textual.geometry import Region, Size
from textual.strip import Strip
from textual.widget import Widget

from jobtop.ui.context import UiContext
from jobtop.ui.styled_text import Line, Span, fill, merge_spans, wrap

_IDLE_REDRAW_EVERY = 5
"""A canvas that the clock does not change is drawn on only one clock update in this many."""


class Canvas(Widget):
    """A widget that draws itself as lines of spans, and has Textual render only the lines that changed."""

    ALLOW_SELECT = False

    def __init__(self, context: UiContext, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self.context = context
        self._drawn: list[Line] = []
        self._unchanged_redraws = 0
        self._drawn_size = Size()

    def draw(self, width: int, height: int) -> list[Line]:
        """Return the lines for this size. They are then cut or padded to fit."""
        raise NotImplementedError

    def update_from_model(self) -> None:
        """Show the model as it is now."""
        self.redraw()

    def update_for_clock(self) -> None:
        """Update when only the clock has moved, and less often once that has stopped changing the lines."""
        if self._unchanged_redraws < 2 or self._unchanged_redraws % _IDLE_REDRAW_EVERY == 0:
            self.update_from_model()
        else:
            self._unchanged_redraws += 1

    def redraw(self) -> None:
        """Draw again, and refresh the lines that differ."""
        old, size = self._drawn, self._drawn_size
        self._draw_to_fit()
        self._unchanged_redraws = self._unchanged_redraws + 1 if old == self._drawn else 0
        if size != self._drawn_size:
            self.refresh()
        elif old != self._drawn:
            changed = (y for y, line in enumerate(self._drawn) if line != old[y])
            self.refresh(*(Region(0, y, size.width, 1) for y in changed))

    def render_line(self, y: int) -> Strip:
        if self._drawn_size != self.size:
            self._draw_to_fit()
        style = self.context.palette.style
        line = self._drawn[y] if y < len(self._drawn) else []
        segments = [Segment(text, style(role)) for text, role in merge_spans(line)]
        return Strip(segments, self._drawn_size.width)

    def _draw_to_fit(self) -> None:
        width, height = self._drawn_size = self.size
        lines = self.draw(width, height)[:height] if width and height else []
        self._drawn = [fill(line or [], width) for line, _ in zip_longest(lines, range(height))]


class Label(Canvas):
    """One span of outside text, which Textual's own label would read as markup."""

    def __init__(self, context: UiContext, span: Span, *, id: str | None = None) -> None:
        super().__init__(context, id=id)
        self._span = span

    def show(self, span: Span) -> None:
        """Replace the text and its role."""
        self._span = span
        self.redraw()

    def draw(self, width: int, height: int) -> list[Line]:
        text, role = self._span
        return [[(piece, role)] for piece in (wrap(text, width) if height > 1 else [text])]
