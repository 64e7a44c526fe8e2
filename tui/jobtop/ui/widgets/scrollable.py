"""The keys and mouse actions that move through a list."""

from typing import ClassVar

from textual import events
from textual.binding import BindingType

from jobtop.ui.bindings import bind
from jobtop.ui.widgets.border import BorderedCanvas

_TO_THE_END = 10**12
"""More lines than any list has."""
_WHEEL_LINES = 3


class Scrollable(BorderedCanvas):
    """A bordered canvas that turns the movement keys and the wheel into calls of `move`."""

    BINDINGS: ClassVar[list[BindingType]] = bind("up", "down", "page_up", "page_down", "top", "bottom")

    def move(self, lines: int) -> None:
        """Move down, or up if negative, stopping at the ends."""

    def action_up(self) -> None:
        self._step(-1)

    def action_down(self) -> None:
        self._step(1)

    def action_page_up(self) -> None:
        self._step(-max(1, self.size.height - 4))

    def action_page_down(self) -> None:
        self._step(max(1, self.size.height - 4))

    def action_top(self) -> None:
        self._step(-_TO_THE_END)

    def action_bottom(self) -> None:
        self._step(_TO_THE_END)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self._step(-_WHEEL_LINES)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self._step(_WHEEL_LINES)

    def _step(self, lines: int) -> None:
        self.move(lines)
        self.redraw()


def clamp(value: int, lowest: int, highest: int) -> int:
    """Keep a value in bounds. If they cross, as for an empty list, the lower wins."""
    return max(lowest, min(value, highest))
