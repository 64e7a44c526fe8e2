"""The dialog that shows every field of one row."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from rich.cells import chop_cells
from textual.binding import BindingType

from jobtop.protocol.requests import RequestError
from jobtop.text.sanitize import sanitize
from jobtop.ui.bindings import bind
from jobtop.ui.context import UiContext
from jobtop.ui.destinations import OneJob, RowDetails
from jobtop.ui.dialogs.base import Dialog, wrap_labelled
from jobtop.ui.styled_text import Line, section_rule, shorten, text_width, wrap
from jobtop.ui.widgets.footer import Hint
from jobtop.views.base.columns import UNKNOWN

_COPIED = " (sent to the clipboard)"
_MAX_SCRIPT_LINES = 500
_MAX_SCRIPT_LINE_CHARS = 1000


class DetailsDialog(Dialog):
    """Lists a row's known fields, the names of the unknown ones, and a job's script. The row's pane supplies them."""

    BINDINGS: ClassVar[list[BindingType]] = bind("copy")

    def __init__(self, context: UiContext, details: RowDetails, *, open_job: Callable[[OneJob], None]) -> None:
        super().__init__(context, details.title)
        self._details = details
        self._open_job = open_job
        self._script: list[tuple[str, str]] = [("Reading…", "muted")] if details.read_script else []
        """Each line, with its role."""

    def on_mount(self) -> None:
        self.run_worker(self._read_script())

    async def _read_script(self) -> None:
        if self._details.read_script is None:
            return
        try:
            lines = (await self._details.read_script()).rstrip().splitlines()
        except RequestError as error:
            self._script = [(sanitize(f"Not shown: {error}"), "muted")]
        else:
            cut = (shorten(line.expandtabs(), _MAX_SCRIPT_LINE_CHARS) for line in lines[:_MAX_SCRIPT_LINES])
            self._script = [(sanitize(line), "text") for line in cut]
            if len(lines) > _MAX_SCRIPT_LINES:
                self._script.append((f"and {len(lines) - _MAX_SCRIPT_LINES:,} more lines", "muted"))
        self.page.redraw()

    def hints(self) -> Sequence[Hint]:
        hints = (("copy", "copy"), ("back", "close"))
        return (("open", "its job"), *hints) if self._details.find_job else hints

    def lines(self, width: int) -> list[Line]:
        fields = self._details.read_fields()
        unknown = [name for name, text in fields.items() if text == UNKNOWN]
        known = {name: text for name, text in fields.items() if text != UNKNOWN}
        name_width = min(max(map(text_width, [*known, "unknown"])) + 2, width // 2)
        lines: list[Line] = []
        for name, text in known.items():
            # A label's name may be too long for its value to follow on the same line.
            is_long = text_width(name) >= name_width
            if is_long:
                lines += [[(piece, "muted")] for piece in wrap(name, width)]
            lines += wrap_labelled("" if is_long else name, name_width, text, width)
        if unknown:
            lines += wrap_labelled("unknown", name_width, ", ".join(unknown), width, ("muted", "muted"))
        if self._script:
            lines.append(section_rule("script", width))
            lines += [[(piece, role)] for text, role in self._script for piece in chop_cells(text, width) or [""]]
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
