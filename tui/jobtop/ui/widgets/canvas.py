"""The base of every widget that we draw."""

from itertools import zip_longest

from rich.segment import Segment
from textual.geometry import Region, Size
from textual.strip import Strip
from textual.widget import Widget

from jobtop.ui.context import UiContext
from jobtop.ui.lines import Line, Span, fill, merge_spans, wrap

_IDLE_REDRAW_EVERY = 5


class Canvas(Widget):
    """Draws lines, and has Textual render only those that changed."""

    ALLOW_SELECT = False

    def __init__(self, context: UiContext, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self.context = context
        self._drawn: list[Line] = []
        self._unchanged_redraws = 0
        self._drawn_size = Size()

    def draw(self, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def update_from_model(self) -> None:
        """Show the model as it is now."""
        self.redraw()

    def update_for_clock(self) -> None:
        """Catch up when only the clock has moved. What it has not been changing is looked at less often."""
        if self._unchanged_redraws < 2 or self._unchanged_redraws % _IDLE_REDRAW_EVERY == 0:
            self.update_from_model()
        else:
            self._unchanged_redraws += 1

    def redraw(self) -> None:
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
        segments = [
            Segment(text, style(role)) for text, role in merge_spans(self._drawn[y] if y < len(self._drawn) else ())
        ]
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
        self._span = span
        self.redraw()

    def draw(self, width: int, height: int) -> list[Line]:
        text, role = self._span
        return [[(part, role)] for part in (wrap(text, width) if height > 1 else [text])]
