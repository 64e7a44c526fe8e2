"""The keys that pause, rewind and play the history, and that zoom its chart."""

from jobtop.history.playback import LONG_STEP_S, SHORT_STEP_S
from jobtop.text.units import format_time
from jobtop.ui.panes.activity import ActivityPane
from jobtop.ui.panes.changes import ChangesTable
from jobtop.ui.screens.actions.base import ActionGroup
from jobtop.ui.screens.base import PaneScreen


class TimeTravelActions(ActionGroup):
    """Moves the playback, which all screens share."""

    def action_pause(self) -> None:
        self.context.playback.toggle_pause()
        self.screen.update_from_model()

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

        self.screen.app.push_screen(GoToTimeDialog(self.context))

    def action_go_to_change(self) -> None:
        if isinstance(self.screen.pane, ChangesTable):
            self.screen.pane.go_to_current_change()
        else:
            key = self.context.key_label("go_to_change")
            self.screen.footer.show_message(f"{key} goes to the time of a row of Changes", "muted")

    def action_longer_span(self) -> None:
        self._zoom_activity(1)

    def action_shorter_span(self) -> None:
        self._zoom_activity(-1)

    def action_play(self) -> None:
        self.context.playback.toggle_play()
        self.screen.update_from_model()

    def action_faster(self) -> None:
        self._change_speed(1)

    def action_slower(self) -> None:
        self._change_speed(-1)

    def _zoom_activity(self, steps: int) -> None:
        pane = next((pane for pane in self.screen.panes if isinstance(pane, ActivityPane)), None)
        if pane is None:
            self.screen.footer.show_message("Activity is a pane of the first screen", "muted")
            return
        if not pane.display:
            self.screen.show_pane(pane)
        pane.zoom(steps)
        self.screen.fit_to_content()

    def _change_speed(self, steps: int) -> None:
        self.context.playback.change_speed(steps)
        self.screen.footer.show_message(f"Plays at {self.context.playback.speed}x", "muted")
        self.screen.update_from_model()

    def _step(self, seconds: float) -> None:
        if not self.context.playback.step(seconds):
            warn_of_history_start(self.screen)
        if not self.context.playback.is_seeking:
            self.screen.update_from_model()


def warn_of_history_start(screen: PaneScreen) -> None:
    """Show in the footer where the history starts, after an attempt to go back further."""
    start, history = screen.context.playback.start, screen.context.playback.history
    advice = "" if history.is_complete or start < history.start else "; --history keeps more"
    screen.footer.show_message(f"The history starts at {format_time(start, history.end)}{advice}", "warning")
