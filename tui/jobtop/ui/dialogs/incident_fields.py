"""The fields of the export dialog that say what an incident file holds."""

from typing import NamedTuple

from textual.containers import Horizontal
from textual.widgets import Input

from jobtop.history.timespec import parse_time_spec
from jobtop.protocol.events import MAX_ID_CHARS
from jobtop.text.units import format_time
from jobtop.ui.context import UiContext
from jobtop.ui.widgets.canvas import Label


class IncidentChoice(NamedTuple):
    """A span of time, and the one job to keep of it, if not all."""

    start: float
    end: float
    job: str | None


class IncidentFields(Horizontal):
    """Inputs for the start, the end and the only job, within a history that runs from `first` to `last`."""

    DEFAULT_CSS = """
    IncidentFields { height: 1; margin-bottom: 1; }
    IncidentFields Label { width: 5; }
    IncidentFields Input { width: 20; }
    IncidentFields Input:last-child { width: 1fr; }
    """

    def __init__(self, context: UiContext, first: float, last: float) -> None:
        self._first, self._last = first, last
        self._offered = (first, last)
        self.inputs = [
            Input(compact=True, max_length=MAX_ID_CHARS, placeholder=text) for text in ("start", "end", "all")
        ]
        widgets: list[Label | Input] = []
        for name, field in zip(("from", "to", "job"), self.inputs, strict=True):
            field.cursor_blink = False
            widgets += [Label(context, (f"{name:>4}", "muted"), id=f"{name}-label"), field]
        super().__init__(*widgets, id="incident")

    def offer(self, start: float, end: float) -> None:
        """Fill in a span."""
        self._offered = (start, end)
        with self.prevent(Input.Changed):
            self.inputs[0].value, self.inputs[1].value = format_time(start), format_time(end)

    def choice(self) -> IncidentChoice:
        """Return what is filled in, as far as the history has it; or raise `ValueError` with the cause."""
        start, end = self._moment(0, self._first), self._moment(1, self._last)
        if end < start:
            raise ValueError("The end is before the start.")
        if end < self._first or start > self._last:
            raise ValueError(f"The history runs from {format_time(self._first)} to {format_time(self._last)}.")
        return IncidentChoice(max(start, self._first), min(end, self._last), self.inputs[2].value.strip() or None)

    def _moment(self, index: int, default: float) -> float:
        text, offered = self.inputs[index].value.strip(), self._offered[index]
        # What is shown lacks the fraction of a second.
        if text == format_time(offered):
            return offered
        return parse_time_spec(text)(self._first, self._last) if text else default
