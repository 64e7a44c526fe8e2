"""A canvas with a frame that carries a title and notes.

The frame is drawn here because a change to a note in Textual's border renders the whole widget.
"""

from typing import NamedTuple

from jobtop.ui.lines import Line, clip, fill, spread, width_of
from jobtop.ui.widgets.canvas import Canvas


class Picture(NamedTuple):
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


class Frame(Canvas):
    can_focus = True

    def heading(self) -> Line:
        raise NotImplementedError

    def picture(self, width: int, height: int) -> Picture:
        """Draw what is inside. The size leaves out the frame and a column of margin on each side."""
        raise NotImplementedError

    @property
    def is_active(self) -> bool:
        return True

    def draw(self, width: int, height: int) -> list[Line]:
        if width < 5 or height < 3:
            return [self.heading()]
        picture = self.picture(width - 4, height - 2)
        role = "frame-focus" if self.is_active else "frame"

        def edge(corners: str, left: Line | None, right: Line | None) -> Line:
            left = _inset(left, width - 2)
            middle = spread(left, _inset(right, width - 3 - width_of(left)), width - 2, ("─", role))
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
