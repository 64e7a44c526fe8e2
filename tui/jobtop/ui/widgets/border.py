"""A canvas with a frame that carries a title and notes.

The frame is drawn here because a change to a note in Textual's border renders the whole widget.
"""

from typing import NamedTuple

from jobtop.ui.lines import Line, clip, fill, justify, line_width
from jobtop.ui.widgets.canvas import Canvas


class Content(NamedTuple):
    """What a frame holds."""

    body: list[Line]
    top_note: Line | None = None
    bottom_left: Line | None = None
    bottom_right: Line | None = None
    thumb: range = range(0)
    """The lines of the body that the scrollbar's thumb covers."""


def scroll_thumb(top: int, shown: int, total: int, first_line: int = 0) -> range:
    if total <= shown or shown < 2:
        return range(0)
    length = max(1, shown * shown // total)
    start = first_line + round((shown - length) * min(1, top / (total - shown)))
    return range(start, start + length)


class BorderedCanvas(Canvas):
    can_focus = True

    def heading(self) -> Line:
        raise NotImplementedError

    def draw_content(self, width: int, height: int) -> Content:
        """Draw what is inside. The size leaves out the frame and a column of margin on each side."""
        raise NotImplementedError

    @property
    def has_focus_border(self) -> bool:
        return True

    def draw(self, width: int, height: int) -> list[Line]:
        if width < 5 or height < 3:
            return [self.heading()]
        picture = self.draw_content(width - 4, height - 2)
        role = "frame-focus" if self.has_focus_border else "frame"

        def edge(corners: str, left: Line | None, right: Line | None) -> Line:
            left = _inset(left, width - 2)
            middle = justify(left, _inset(right, width - 3 - line_width(left)), width - 2, ("─", role))
            return [(corners[0], role), *middle, (corners[1], role)]

        body = picture.body + [[]] * (height - 2 - len(picture.body))
        return [
            edge("╭╮", self.heading(), picture.top_note),
            *(
                [("│ ", role), *fill(line, width - 4), (" ┃" if y in picture.thumb else " │", role)]
                for y, line in enumerate(body[: height - 2])
            ),
            edge("╰╯", picture.bottom_left, picture.bottom_right),
        ]


def _inset(note: Line | None, width: int) -> Line:
    return [(" ", "text"), *clip(note, width - 2), (" ", "text")] if note and width > 4 else []
