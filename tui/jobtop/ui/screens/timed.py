"""The keys that move through time."""

from typing import ClassVar

from textual.binding import BindingType

from jobtop.history.playback import LONG_STEP_S, SHORT_STEP_S
from jobtop.text.units import format_time
from jobtop.ui.bindings import bind
from jobtop.ui.context import UiContext
from jobtop.ui.terminal.screen import FullSizeScreen
from jobtop.ui.widgets.footer import Footer


class TimedScreen(FullSizeScreen, inherit_bindings=False):
    BINDINGS: ClassVar[list[BindingType]] = bind(
        *("pause", "step_back", "step_forward", "leap_back", "leap_forward", "go_to_time", "play", "faster", "slower")
    )

    def __init__(self, context: UiContext) -> None:
        super().__init__()
        self.context = context
        self.footer = Footer(context)

    def update_from_model(self) -> None:
        """Show the model as it is now."""
        raise NotImplementedError

    def action_pause(self) -> None:
        self.context.playback.toggle_pause()
        self.update_from_model()

    def action_step_back(self) -> None:
        self._step(-SHORT_STEP_S)

    def action_step_forward(self) -> None:
        self._step(SHORT_STEP_S)

    def action_leap_back(self) -> None:
        self._step(-LONG_STEP_S)

    def action_leap_forward(self) -> None:
        self._step(LONG_STEP_S)

    def action_go_to_time(self) -> None:
        from jobtop.ui.dialogs.go_to_time import GoToTimeDialog

        self.app.push_screen(GoToTimeDialog(self.context))

    def action_play(self) -> None:
        self.context.playback.toggle_play()
        self.update_from_model()

    def action_faster(self, steps: int = 1) -> None:
        self.context.playback.change_speed(steps)
        self.footer.show_message(f"Plays at {self.context.playback.speed}x", "muted")
        self.update_from_model()

    def action_slower(self) -> None:
        self.action_faster(-1)

    def say_history_starts(self) -> None:
        history = self.context.playback.history
        why = "" if history.is_complete else "; --history keeps more"
        self.footer.show_message(f"The history starts at {format_time(history.start, history.end)}{why}", "warning")

    def _step(self, seconds: float) -> None:
        if not self.context.playback.step(seconds):
            self.say_history_starts()
        if not self.context.playback.is_seeking:
            self.update_from_model()
