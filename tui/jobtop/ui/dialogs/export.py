"""The dialog that saves a pane, a picture of the screen, or an incident file."""

import os
import time
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from textual.binding import Binding, BindingType
from textual.widget import Widget
from textual.widgets import Input

from jobtop.export.catalog import FORMATS, format_of, own_formats
from jobtop.export.files import encode_for_path, write_atomically
from jobtop.history.history import FleetHistory
from jobtop.protocol.events import Recording, replace
from jobtop.protocol.requests import RequestError
from jobtop.recording.incident import encode_incident
from jobtop.recording.one_job import NoSuchJob
from jobtop.recording.permissions import has_private_source
from jobtop.sources.files.recording_parts import find_parts
from jobtop.text.plurals import pluralize
from jobtop.text.sanitize import sanitize
from jobtop.text.units import format_age
from jobtop.timing.threads import run_in_daemon_thread
from jobtop.ui.context import UiContext
from jobtop.ui.dialogs.incident_fields import IncidentChoice, IncidentFields
from jobtop.ui.dialogs.prompt import Prompt
from jobtop.ui.panes.base import Pane
from jobtop.ui.panes.export import PaneExport
from jobtop.ui.styled_text import Line, join_lines
from jobtop.ui.widgets.canvas import Canvas

_COMMON_FORMATS = ("csv", "json", "jsonl", "md", "txt")
_INCIDENT_HINT = (
    "An incident file, which jobtop opens at this filter and moment. It holds every job unless you name one. "
    "Up goes to the times and the job. Enter saves."
)
_INCIDENT_SPANS_S = (300, 900, 3600)
"""The shorter incident files on offer, where the history is at least a minute longer."""


class _Cancelled(Exception):
    """Stops the writing thread when the user has cancelled."""


class _Choices(Canvas):
    """The line of things that can be saved, with the chosen one highlighted."""

    def __init__(self, context: UiContext, names: list[str]) -> None:
        super().__init__(context, id="choices")
        self.chosen = 0
        self._names = names

    def draw(self, width: int, height: int) -> list[Line]:
        roles = ["cursor bold text" if index == self.chosen else "muted" for index in range(len(self._names))]
        choices = ([(f" {name} ", role)] for name, role in zip(self._names, roles, strict=True))
        return [join_lines([[("tab", "bold accent")], *choices], (" ", "text"))]


class ExportDialog(Prompt):
    """Asks what to save and under which name, and writes the file in a thread so that Esc can cancel it."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "overwrite"),
        Binding("n", "keep"),
        Binding("tab", "choose(1)"),
        Binding("shift+tab", "choose(-1)"),
        Binding("down", "move(1)"),
        Binding("up", "move(-1)"),
    ]

    def __init__(self, context: UiContext, pane: Pane[Any], screenshot: str, bookmark: Recording) -> None:
        super().__init__(context, f"Export {pane.view.name}")
        self._pane_export = PaneExport(pane)
        self._screenshot = screenshot
        self._bookmark = bookmark
        self._history = history = context.playback.history.snapshot()
        self._start = context.playback.start
        self._fields = IncidentFields(context, self._start, history.end)
        self._fields.display = False
        length_s = history.end - self._start
        shorter_s = [span_s for span_s in _INCIDENT_SPANS_S if span_s + 60 <= length_s]
        self._time_ranges = [None, (self._start, history.end), *map(self._time_range, shorter_s)]
        """The start and end of what each choice saves. None is the pane."""
        wording = "last {}" if bookmark.moment is None else "{} around"
        shorter = [wording.format(format_age(span_s)) for span_s in shorter_s]
        self._choices = _Choices(context, ["this pane", f"history ({format_age(length_s)})", *shorter])
        self._incident: IncidentChoice | None = None
        """What is being saved, unless that is the pane."""
        self._existing: Path | None = None
        """The file that the user is being asked whether to overwrite."""
        self._is_saving = self._is_cancelled = False

    def _time_range(self, span_s: float) -> tuple[float, float]:
        """Return a span around the moment on screen, or up to the present, that lies within the history."""
        history, moment = self._history, self._bookmark.moment
        end = history.end if moment is None else min(history.end, max(moment + span_s / 2, self._start + span_s))
        return end - span_s, end

    def above_input(self) -> list[Widget]:
        return [self._choices, self._fields]

    def on_mount(self) -> None:
        self.action_choose(0)

    def action_move(self, step: int) -> None:
        """Go to another field of an incident, or else to another choice."""
        fields = [*self._fields.inputs, self.input]
        if not self._choices.chosen:
            self.action_choose(step)
        elif isinstance(self.focused, Input):
            self.set_focus(fields[(fields.index(self.focused) + step) % len(fields)])

    def action_choose(self, step: int) -> None:
        if self.input.disabled:
            return
        self._choose((self._choices.chosen + step) % len(self._time_ranges))
        subject, extension = ("incident", "jsonl.gz") if self._choices.chosen else (self._pane_export.view.name, "csv")
        self.input.value = f"jobtop-{subject}-{time.strftime('%Y%m%d-%H%M%S')}.{extension}"
        self.set_focus(self.input)
        self.input.select_all()

    def _choose(self, choice: int) -> None:
        self._choices.chosen, view_name = choice, self._pane_export.view.name
        self._choices.redraw()
        self._fields.display = bool(choice)
        if time_range := self._time_ranges[choice]:
            self._fields.offer(*time_range)
        formats = ", ".join([*_COMMON_FORMATS, *own_formats(self._pane_export.view), "or svg for the whole screen"])
        self.hint = _INCIDENT_HINT if choice else f"The extension picks the format: {formats}. Enter saves."
        self.query_one("#prompt-box").border_title = "Save an incident" if choice else f"Export {view_name}"
        self.note.show((self.hint, "muted"))

    def on_input_changed(self) -> None:
        if not self._choices.chosen and self.input.value.strip().lower().endswith(".jsonl.gz"):
            self._choose(1)

    def on_input_submitted(self) -> None:
        name = self.input.value.strip()
        path = Path(os.path.expanduser(name)).absolute()  # noqa: PTH111 (Path's raises on a bad ~user)
        try:
            self._incident = self._fields.choice() if self._choices.chosen else None
        except ValueError as error:
            self.note.show((sanitize(str(error)), "error"))
            return
        if not name:
            self.note.show(("Give a file name.", "error"))
        elif self._is_being_recorded(path):
            self.note.show(("This jobtop is recording to that file. Give another name.", "error"))
        # Unlike Path's, these two treat a name that the system refuses as a file that is not there.
        elif os.path.isdir(path) or name.endswith("/"):  # noqa: PTH112
            self.note.show(("That is a folder. Give a file name.", "error"))
        elif os.path.exists(path):  # noqa: PTH110
            self._existing = path
            self.input.disabled = self._fields.disabled = True
            self.note.show((sanitize(f"{path.name} exists. Overwrite it? y overwrites, n goes back."), "bold warning"))
        else:
            self._start_saving(path)

    def _is_being_recorded(self, path: Path) -> bool:
        """Return whether a path leads to this dashboard's recording, or to one of its rotated parts."""
        if self.context.recorder is None:
            return False
        recording = self.context.recorder.files
        files = [recording.path] if recording.is_device else [recording.path, *find_parts(recording.path)]
        return os.path.realpath(path) in map(os.path.realpath, files)

    def action_overwrite(self) -> None:
        if self._existing is not None:
            self._start_saving(self._existing)

    def action_keep(self) -> None:
        if self._existing is not None:
            self._edit_again((self.hint, "muted"))

    def action_cancel(self) -> None:
        self._is_cancelled = True
        self.dismiss("The export was cancelled" if self._is_saving else None)

    def _edit_again(self, note: tuple[str, str]) -> None:
        self._existing = None
        self.input.disabled = self._fields.disabled = self._is_saving = False
        self.set_focus(self.input)
        self.note.show(note)

    def _start_saving(self, path: Path) -> None:
        self._existing = None
        self.input.disabled = self._fields.disabled = self._is_saving = True
        self.note.show(("Saving… Esc cancels.", "muted"))
        self.run_worker(self._save(path))

    async def _save(self, path: Path) -> None:
        try:
            history, incident = self._history, self._incident
            if incident and incident.start < history.start:
                history = await self.context.relay_pasts.between(incident.start, incident.end, job=incident.job)
            summary = await run_in_daemon_thread(partial(self._write, path, history))
        except _Cancelled:
            return
        except (RequestError, NoSuchJob) as error:
            self._edit_again((sanitize(f"Nothing is saved: {error}"), "error"))
        except (OSError, ValueError) as error:
            self._edit_again((sanitize(f"Cannot write {path}: {getattr(error, 'strerror', None) or error}"), "error"))
        else:
            if not self._is_cancelled:
                self.dismiss(f"Saved {summary} to {path}")

    def _write(self, path: Path, history: FleetHistory) -> str:
        """Write the file, and return a summary of what it holds."""
        summary, pieces = self._contents(path, history)
        is_private = self._incident is not None and has_private_source(self.context.session)
        write_atomically(path, self._until_cancelled(pieces), is_private=is_private)
        return summary

    def _contents(self, path: Path, history: FleetHistory) -> tuple[str, Iterable[str | bytes]]:
        """Return a summary of what will be saved, and the file's contents in pieces."""
        if self._incident is not None:
            start, end, job = self._incident
            is_within = self._bookmark.moment is not None and start <= self._bookmark.moment <= end
            bookmark = self._bookmark if is_within else replace(self._bookmark, moment=None)
            pieces = encode_incident(history, start, end, bookmark, job=job)
            return f"{format_age(end - start)} of {f'job {job}' if job else 'history'}", encode_for_path(path, pieces)
        if path.suffix.lower() == ".svg":
            return "the screen", [self._screenshot]
        format_name = format_of(path)
        table = self._pane_export.to_table(format_name)
        notes = f" ({'; '.join(table.notes)})" if table.notes else ""
        as_text = " as text" if format_name == "text" else ""
        summary = f"{pluralize(len(table.rows), 'row')}{as_text}{notes}"
        return summary, encode_for_path(path, FORMATS[format_name](table), format_name)

    def _until_cancelled(self, pieces: Iterable[str | bytes]) -> Iterator[str | bytes]:
        for piece in pieces:
            if self._is_cancelled:
                raise _Cancelled
            yield piece
