"""The base of the dialogs that ask for one line of text."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Input

from jobtop.ui.context import UiContext
from jobtop.ui.terminal.screen import FullSizeScreen
from jobtop.ui.widgets.canvas import Label

_MAX_CHARS = 4096
"""The longest path that Linux takes."""


class Prompt(ModalScreen[str], FullSizeScreen, inherit_bindings=False):
    """A box with an input and a note under it. Its result is a message for the footer, if there is one."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "cancel")]

    def __init__(self, context: UiContext, heading: str) -> None:
        super().__init__()
        self.context = context
        self.hint = ""
        """What the note says while there is no error."""
        self.input = Input(max_length=_MAX_CHARS, compact=True)
        self.input.cursor_blink = False
        self.note = Label(context, ("", "muted"), id="hint")
        self._heading = heading

    def above_input(self) -> list[Widget]:
        """Return any widgets to show above the input."""
        return []

    def compose(self) -> ComposeResult:
        box = Vertical(*self.above_input(), self.input, self.note, id="prompt-box")
        box.border_title = self._heading
        yield box

    def on_input_changed(self) -> None:
        self.note.show((self.hint, "muted"))

    def action_cancel(self) -> None:
        self.dismiss()
