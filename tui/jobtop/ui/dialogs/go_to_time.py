"""The dialog that asks for a time to go to."""

from textual.widgets import Input

from jobtop.history.timespec import parse_time_spec
from jobtop.text.units import format_time
from jobtop.ui.context import UiContext
from jobtop.ui.dialogs.prompt import Prompt


class GoToTimeDialog(Prompt):
    """Moves the playback to a typed time, which must be within the history."""

    def __init__(self, context: UiContext) -> None:
        super().__init__(context, "Go to a time")
        self.hint = f"Such as 14:05, -10m or 2026-03-01T14:05. {self._describe_history()}"

    def _describe_history(self) -> str:
        playback = self.context.playback
        start, end = (format_time(moment, playback.history.end) for moment in (playback.start, playback.history.end))
        return f"The history runs from {start} to {end}."

    def on_mount(self) -> None:
        self.on_input_changed()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        playback = self.context.playback
        try:
            moment = parse_time_spec(event.value)(playback.start, playback.history.end)
        except ValueError as error:
            self.note.show((str(error), "error"))
            return
        # The start is shown in whole seconds, and typing what is shown must work.
        if int(playback.start) <= moment <= playback.history.end + 1:
            playback.go_to(moment)
            self.dismiss()
        else:
            self.note.show((self._describe_history(), "error"))
