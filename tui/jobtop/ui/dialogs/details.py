"""The dialog that shows every field of one row."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from textual.binding import BindingType

from jobtop.ui.bindings import bind
from jobtop.ui.context import UiContext
from jobtop.ui.destinations import OneJob, RowDetails
from jobtop.ui.dialogs.base import Dialog, wrap_labelled
from jobtop.ui.styled_text import Line
from jobtop.ui.widgets.footer import Hint
from jobtop.views.base.columns import UNKNOWN

_COPIED = " (sent to the clipboard)"


class DetailsDialog(Dialog):
    """Lists a row's known fields, and then the names of the unknown ones. The row's pane supplies them."""

    BINDINGS: ClassVar[list[BindingType]] = bind("copy")

    def __init__(self, context: UiContext, details: RowDetails, *, open_job: Callable[[OneJob], None]) -> None:
        super().__init__(context, details.title)
        self._details = details
        self._open_job = open_job

    def hints(self) -> Sequence[Hint]:
        hints = (("copy", "copy"), ("back", "close"))
        return (("open", "its job"), *hints) if self._details.find_job else hints

    def lines(self, width: int) -> list[Line]:
        fields = self._details.read_fields()
        unknown = [name for name, text in fields.items() if text == UNKNOWN]
        known = {name: text for name, text in fields.items() if text != UNKNOWN}
        label_width = max(map(len, [*known, "unknown"])) + 2
        lines = [line for name, text in known.items() for line in wrap_labelled(name, label_width, text, width)]
        if unknown:
            lines += wrap_labelled("unknown", label_width, ", ".join(unknown), width, ("muted", "muted"))
        return lines

    def action_open(self) -> None:
        if self._details.find_job:
            self._open_job(self._details.find_job())
        else:
            self.close()

    def action_copy(self) -> None:
        fields = self._details.read_fields()
        self.app.copy_to_clipboard("\n".join(f"{name}: {text}" for name, text in fields.items()))
        self.heading = self.heading.removesuffix(_COPIED) + _COPIED
        self.page.redraw()
