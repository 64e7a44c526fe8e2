"""Saving a pane, or a picture of the screen."""

import asyncio
import os
import time
from pathlib import Path
from typing import Any, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import Input

from jobtop.export.files import write_atomically
from jobtop.export.formats import FORMATS, format_of
from jobtop.export.tables import build_table
from jobtop.model.checkpoint import checkpoint
from jobtop.ui.context import Context
from jobtop.ui.widgets.canvas import Label
from jobtop.ui.widgets.pane import Pane
from jobtop.views.text import counted, visible

_HINT = (
    "The extension picks the format: csv, json, jsonl, md, txt, or svg for the whole screen. Enter saves.",
    "muted",
)


class ExportDialog(ModalScreen[str], inherit_bindings=False):
    """Dismissed with a message that says where the file went."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss"),
        Binding("y", "overwrite"),
        Binding("n", "keep"),
    ]

    def __init__(self, context: Context, pane: Pane[Any], screenshot: str) -> None:
        super().__init__()
        self._pane = pane
        self._screenshot = screenshot
        # What is saved is what was on screen when the user asked, however long they take over the name.
        self._fleet = checkpoint(context.fleet)
        self._input = Input(f"jobtop-{pane.view.name}-{time.strftime('%Y%m%d-%H%M%S')}.csv", compact=True)
        self._input.cursor_blink = False
        self._note = Label(context, _HINT)
        self._existing: Path | None = None

    def compose(self) -> ComposeResult:
        box = Vertical(self._input, self._note, id="export")
        box.border_title = f"Export {self._pane.view.name}"
        yield box

    def on_input_changed(self) -> None:
        self._note.show(_HINT)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        path = Path(os.path.expanduser(event.value.strip())).absolute()  # noqa: PTH111 (Path's raises on a bad ~user)
        # Unlike Path's, these two treat a name that the system refuses as a file that is not there.
        if os.path.isdir(path) or event.value.endswith("/"):  # noqa: PTH112
            self._note.show(("That is a folder. Give a file name.", "error"))
        elif os.path.exists(path):  # noqa: PTH110
            self._existing, self._input.disabled = path, True
            self._note.show((visible(f"{path.name} exists. Overwrite it? y overwrites, n goes back."), "bold warning"))
        else:
            self._start(path)

    def action_overwrite(self) -> None:
        if self._existing is not None:
            self._start(self._existing)

    def action_keep(self) -> None:
        if self._existing is not None:
            self._edit_again(_HINT)

    def _edit_again(self, note: tuple[str, str]) -> None:
        self._existing, self._input.disabled = None, False
        self.set_focus(self._input)
        self._note.show(note)

    def _start(self, path: Path) -> None:
        self._existing, self._input.disabled = None, True
        self._note.show(("Saving…", "muted"))
        self.run_worker(self._save(path))

    async def _save(self, path: Path) -> None:
        try:
            message = await asyncio.to_thread(self._write, path)
        except (OSError, ValueError) as error:
            self._edit_again((visible(f"Cannot write {path}: {getattr(error, 'strerror', error)}"), "error"))
        else:
            self.dismiss(message)

    def _write(self, path: Path) -> str:
        if path.suffix.lower() == ".svg":
            write_atomically(path, [self._screenshot])
            return f"Saved the screen to {path}"
        pane, format_name = self._pane, format_of(path)
        table = build_table(self._fleet, pane.view, pane.filter, pane.sort, format_name)
        write_atomically(path, FORMATS[format_name](table))
        notes = f" ({'; '.join(table.notes)})" if table.notes else ""
        return f"Saved {counted(len(table.rows), 'row')}{notes} to {path}"
