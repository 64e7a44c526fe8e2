"""A canvas with a border that carries a heading, notes and a scrollbar.

The border is drawn here because a change to a note in Textual's own border renders the whole widget.
"""

from typing import NamedTuple

from jobtop.ui.styled_text import Line, clip, fill, join_lines, justify, line_width
from jobtop.ui.widgets.canvas import Canvas

BORDER_LINES = 2
TITLE_ONLY = 1
"""The height of a canvas that shows only its heading and a note."""
TITLE_ONLY_MARGINS = 8
"""The columns of that line which hold neither."""


class Content(NamedTuple):
    """The lines inside a border, and the notes on it."""

    body: list[Line]
    top_note: Line | None = None
    bottom_left: Line | None = None
    bottom_right: Line | None = None
    thumb: range = range(0)
    """The lines of the body that the scrollbar's thumb covers."""


def scroll_thumb(top: int, shown: int, total: int, first_line: int = 0) -> range:
    """Return the lines that a scrollbar's thumb covers, when `shown` of `total` rows are in sight from row `top`."""
    if total <= shown or shown < 2:
        return range(0)
    length = max(1, shown * shown // total)
    start = first_line + round((shown - length) * min(1, top / (total - shown)))
    return range(start, start + length)


class BorderedCanvas(Canvas):
    """A focusable canvas whose subclass draws the heading and the content."""

    can_focus = True

    def heading(self) -> Line:
        """Return the title at the top left."""
        raise NotImplementedError

    def draw_content(self, width: int, height: int) -> Content:
        """Draw what is inside. The size leaves out the border and a column of margin on each side."""
        raise NotImplementedError

    def title_only_note(self) -> Line:
        """Return what stands beside the heading when there is no room for the content."""
        return []

    @property
    def has_focus_border(self) -> bool:
        """Whether the border has the colour of focus."""
        return True

    def draw(self, width: int, height: int) -> list[Line]:
        if width < 5:
            return [self.heading()]
        role = "frame-focus" if self.has_focus_border else "frame"

        def edge(corners: str, left: Line | None, right: Line | None) -> Line:
            left = _inset(left, width - 2)
            middle = justify(left, _inset(right, width - 3 - line_width(left)), width - 2, ("─", role))
            return [(corners[0], role), *middle, (corners[1], role)]

        if height <= BORDER_LINES:
            return [edge("──", join_lines([self.heading(), self.title_only_note()], (" ─ ", role)), None)]
        content = self.draw_content(width - 4, height - BORDER_LINES)
        body = content.body + [[]] * (height - 2 - len(content.body))
        return [
            edge("╭╮", self.heading(), content.top_note),
            *(
                [("│ ", role), *fill(line, width - 4), (" ┃" if y in content.thumb else " │", role)]
                for y, line in enumerate(body[: height - 2])
            ),
            edge("╰╯", content.bottom_left, content.bottom_right),
        ]


def _inset(note: Line | None, width: int) -> Line:
    """Fit a note into an edge, with a space on each side."""
    return [(" ", "text"), *clip(note, width - 2), (" ", "text")] if note and width > 4 else []
