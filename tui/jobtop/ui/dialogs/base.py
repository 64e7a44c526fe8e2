"""The base of the dialogs that show text."""

from collections.abc import Sequence
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.geometry import Size
from textual.screen import ModalScreen

from jobtop.ui.bindings import bind
from jobtop.ui.context import UiContext
from jobtop.ui.styled_text import Line, fill, pad, wrap
from jobtop.ui.terminal.screen import FullSizeScreen
from jobtop.ui.widgets.border import Content, scroll_thumb
from jobtop.ui.widgets.footer import Hint, key_hints
from jobtop.ui.widgets.scrollable import Scrollable, clamp


def wrap_labelled(
    label: str, label_width: int, text: str, width: int, roles: tuple[str, str] = ("muted", "text")
) -> list[Line]:
    """Wrap text beside its label."""
    label_role, text_role = roles
    return [
        [(pad("" if index else label, label_width), label_role), (piece, text_role)]
        for index, piece in enumerate(wrap(text, width - label_width) or [""])
    ]


class Dialog(ModalScreen[None], FullSizeScreen, inherit_bindings=False):
    """A scrollable box of lines over the screen. With a `cursor`, it is a list to choose from."""

    BINDINGS: ClassVar[list[BindingType]] = bind("back", "open", "quit")

    def __init__(self, context: UiContext, heading: str) -> None:
        super().__init__()
        self.context = context
        self.heading = heading
        self.cursor: int | None = None
        """The chosen line, in a dialog that is a list."""
        self.page = _DialogPage(self)

    def lines(self, width: int) -> list[Line]:
        """Return all of the dialog's lines. It is called for every redraw."""
        raise NotImplementedError

    def hints(self) -> Sequence[Hint]:
        """Return the key hints on the bottom border."""
        return (("back", "close"),)

    def compose(self) -> ComposeResult:
        yield self.page

    def close(self) -> None:
        """Close the dialog, unless it is closing already."""
        # The second click of a double-click arrives while the dialog is on its way out.
        if self.is_active:
            self.dismiss()

    def action_back(self) -> None:
        self.close()

    def action_open(self) -> None:
        self.close()

    def action_quit(self) -> None:
        self.close()

    def on_click(self, event: events.Click) -> None:
        # A double-click's second half must not close what its first half opened.
        if event.widget is self and event.chain == 1:
            self.close()


class _DialogPage(Scrollable):
    """The bordered widget that draws a dialog's lines."""

    def __init__(self, dialog: Dialog) -> None:
        super().__init__(dialog.context, id="page")
        self._dialog = dialog
        self._top = 0
        self._line_count = 0

    def heading(self) -> Line:
        return [(self._dialog.heading, "bold frame-focus")]

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._dialog.lines(width - 4)) + 2

    def move(self, lines: int) -> None:
        if self._dialog.cursor is None:
            self._top += lines
        else:
            self._dialog.cursor = clamp(self._dialog.cursor + lines, 0, self._line_count - 1)

    def on_click(self, event: events.Click) -> None:
        if self._dialog.is_active and self._dialog.cursor is not None and 0 < event.y < self.size.height - 1:
            self.move(self._top + event.y - 1 - self._dialog.cursor)
            self._dialog.action_open()

    def draw_content(self, width: int, height: int) -> Content:
        lines, cursor = self._dialog.lines(width), self._dialog.cursor
        if cursor is not None:
            self._top = clamp(self._top, cursor - height + 1, cursor)
            lines[cursor] = [(text, f"cursor {role}") for text, role in fill(lines[cursor], width)]
        if len(lines) != self._line_count:
            self._line_count = len(lines)
            self.refresh(layout=True)
        self._top = clamp(self._top, 0, len(lines) - height)
        hints = key_hints(self.context, self._dialog.hints())
        return Content(lines[self._top :], bottom_left=hints, thumb=scroll_thumb(self._top, height, len(lines)))
