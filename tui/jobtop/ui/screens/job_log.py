"""The screen of a job's log files."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal
from textual.widgets import Input

from jobtop.text.sanitize import sanitize
from jobtop.ui.bindings import bind
from jobtop.ui.context import UiContext
from jobtop.ui.redraw import MIN_REDRAW_INTERVAL_S
from jobtop.ui.styled_text import Line
from jobtop.ui.terminal.app import is_terminal_idle
from jobtop.ui.terminal.screen import FullSizeScreen
from jobtop.ui.widgets.canvas import Canvas, Label
from jobtop.ui.widgets.footer import Hint, fit_key_hints
from jobtop.ui.widgets.job_log import JobLogViewer
from jobtop.views.log_files import LogFiles

MAX_SEARCH_CHARS = 256


class JobLogScreen(FullSizeScreen, inherit_bindings=False):
    """Follows, scrolls and searches log files.

    It reuses the dashboard's actions, so that remapped keys apply: `filter` searches, `next_trouble` goes to the next
    match, and `next_pane` to the next file.
    """

    BINDINGS: ClassVar[list[BindingType]] = bind(
        "back", "logs", "filter", "next_trouble", "previous_trouble", "next_pane", "previous_pane"
    )
    AUTO_FOCUS = "#log"

    def __init__(self, context: UiContext, files: LogFiles) -> None:
        super().__init__()
        self.context = context
        self._files = files

    def compose(self) -> ComposeResult:
        context = self.context
        self._viewer = JobLogViewer(context, self._files)
        self._input = Input(max_length=MAX_SEARCH_CHARS, compact=True, disabled=True)
        self._input.cursor_blink = False
        yield Label(context, (f" jobtop › logs of {sanitize(self._files.owner)}", "bold text"), id="title")
        yield self._viewer
        yield _Hints(context, has_several=len(self._files.paths) > 1)
        yield Horizontal(Label(context, (" search ", "bold accent"), id="prompt"), self._input, id="search")

    def on_mount(self) -> None:
        self.set_interval(MIN_REDRAW_INTERVAL_S, self._redraw_if_idle)

    def _redraw_if_idle(self) -> None:
        if is_terminal_idle(self.app):
            self._viewer.redraw()

    def action_back(self) -> None:
        if self.has_class("-searching"):
            self._set_searching(is_searching=False)
        elif self._viewer.shown.search_text:
            self._viewer.shown.search("")
        else:
            self.app.pop_screen()

    def action_logs(self) -> None:
        self.app.pop_screen()

    def action_filter(self) -> None:
        self._input.value = ""
        self._set_searching(is_searching=True)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self._set_searching(is_searching=False)
        self._viewer.shown.search(event.value)

    def action_next_trouble(self) -> None:
        self._viewer.shown.search(self._viewer.shown.search_text, direction=1)

    def action_previous_trouble(self) -> None:
        self._viewer.shown.search(self._viewer.shown.search_text, direction=-1)

    def action_next_pane(self) -> None:
        self._viewer.shown.switch_file(1)

    def action_previous_pane(self) -> None:
        self._viewer.shown.switch_file(-1)

    def _set_searching(self, *, is_searching: bool) -> None:
        self.set_class(is_searching, "-searching")
        self._input.disabled = not is_searching
        self.set_focus(self._input if is_searching else self._viewer)


class _Hints(Canvas):
    """The bottom line of key hints."""

    def __init__(self, context: UiContext, *, has_several: bool) -> None:
        super().__init__(context, id="hints")
        self._hints: list[Hint] = [("back", "back"), ("filter", "search"), ("wrap", "wrap"), ("bottom", "follow")]
        if has_several:
            self._hints.append(("next_pane", "next file"))
        self._hints += [("next_trouble", "next"), ("previous_trouble", "previous"), ("top", "top"), ("quit", "quit")]

    def draw(self, width: int, height: int) -> list[Line]:
        return [fit_key_hints(self.context, self._hints, width)]
