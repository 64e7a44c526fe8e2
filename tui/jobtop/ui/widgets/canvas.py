"""The base of every widget that we draw."""

from itertools import zip_longest

from rich.segment import Segment
from textual.geometry import Region, Size
from textual.strip import Strip
from textual.widget import Widget

from jobtop.ui.context import Context
from jobtop.ui.lines import Line, Span, fill, width_of, wrap


class Canvas(Widget):
    """Draws lines, and repaints only those that changed: Textual rewrites all that it is told is dirty."""

    ALLOW_SELECT = False

    def __init__(self, context: Context, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self.context = context
        self._drawn: list[Line] = []
        self._drawn_size = Size()

    def draw(self, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def redraw(self) -> None:
        old, size = self._drawn, self._drawn_size
        self._draw_to_fit()
        if size != self._drawn_size:
            self.refresh()
        elif old != self._drawn:
            changes = enumerate(map(_changed_width, old, self._drawn))
            self.refresh(*(Region(0, y, width, 1) for y, width in changes if width))

    def render_line(self, y: int) -> Strip:
        if self._drawn_size != self.size:
            self._draw_to_fit()
        style = self.context.palette.style
        segments: list[Segment] = []
        previous = ""
        for text, role in self._drawn[y] if y < len(self._drawn) else ():
            # Each change of style costs some 40 bytes on the wire, and a blank looks the same in most of them.
            if segments and (role == previous or (not text.strip() and _same_ground(role, previous))):
                segments[-1] = Segment(segments[-1].text + text, segments[-1].style)
            elif text:
                segments.append(Segment(text, style(previous := role)))
        return Strip(segments, self._drawn_size.width)

    def _draw_to_fit(self) -> None:
        width, height = self._drawn_size = self.size
        lines = self.draw(width, height)[:height] if width and height else []
        self._drawn = [fill(line or [], width) for line, _ in zip_longest(lines, range(height))]


def _same_ground(role: str, other: str) -> bool:
    return role.startswith("cursor") == other.startswith("cursor") and "reverse" not in role + other


def _changed_width(old: Line, new: Line) -> int:
    """Return how much of the line to repaint. Textual always starts from the left edge."""
    same = 0
    for before, after in zip(reversed(old), reversed(new), strict=False):
        if before != after:
            break
        same += 1
    return width_of(new[: len(new) - same])


class Label(Canvas):
    """One span of outside text, which Textual's own label would read as markup."""

    def __init__(self, context: Context, span: Span, *, id: str | None = None) -> None:
        super().__init__(context, id=id)
        self._span = span

    def show(self, span: Span) -> None:
        self._span = span
        self.redraw()

    def draw(self, width: int, height: int) -> list[Line]:
        text, role = self._span
        return [[(part, role)] for part in (wrap(text, width) if height > 1 else [text])]
