"""A job's log files: follow, scroll and search."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal
from textual.widgets import Input

from jobtop.text.sanitize import sanitize
from jobtop.ui.bindings import bind
from jobtop.ui.context import UiContext
from jobtop.ui.lines import Line, line_width
from jobtop.ui.redraw import MIN_REDRAW_INTERVAL_S
from jobtop.ui.terminal.app import is_terminal_idle
from jobtop.ui.terminal.screen import FullSizeScreen
from jobtop.ui.widgets.canvas import Canvas, Label
from jobtop.ui.widgets.footer import key_hints
from jobtop.ui.widgets.job_log import JobLogViewer
from jobtop.views.log_files import LogFiles

MAX_SEARCH_CHARS = 256


class JobLogScreen(FullSizeScreen, inherit_bindings=False):
    BINDINGS: ClassVar[list[BindingType]] = bind(
        "back", "logs", "filter", "next_trouble", "previous_trouble", "next_pane", "previous_pane"
    )
    AUTO_FOCUS = "#log"

    def __init__(self, context: UiContext, logs: LogFiles) -> None:
        super().__init__()
        self.context = context
        self._title = logs.title
        self._paths = list(dict.fromkeys(logs.paths))

    def compose(self) -> ComposeResult:
        context = self.context
        self._view = JobLogViewer(context, self._paths)
        self._input = Input(max_length=MAX_SEARCH_CHARS, compact=True, disabled=True)
        self._input.cursor_blink = False
        yield Label(context, (f" jobtop › {sanitize(self._title)}", "bold text"), id="title")
        yield self._view
        yield _Hints(context, has_several=len(self._paths) > 1)
        yield Horizontal(Label(context, (" search ", "bold accent"), id="prompt"), self._input, id="search")

    def on_mount(self) -> None:
        self.set_interval(MIN_REDRAW_INTERVAL_S, self._show_growth)

    def _show_growth(self) -> None:
        if is_terminal_idle(self.app):
            self._view.redraw()

    def action_back(self) -> None:
        if self.has_class("-searching"):
            self._show_search_bar(False)
        elif self._view.search_text:
            self._view.search("")
        else:
            self.app.pop_screen()

    def action_logs(self) -> None:
        self.app.pop_screen()

    def action_filter(self) -> None:
        self._input.value = ""
        self._show_search_bar(True)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self._show_search_bar(False)
        self._view.search(event.value)

    def action_next_trouble(self) -> None:
        self._view.search(self._view.search_text, 1)

    def action_previous_trouble(self) -> None:
        self._view.search(self._view.search_text, -1)

    def action_next_pane(self) -> None:
        self._view.switch_file(1)

    def action_previous_pane(self) -> None:
        self._view.switch_file(-1)

    def _show_search_bar(self, is_shown: bool) -> None:
        self.set_class(is_shown, "-searching")
        self._input.disabled = not is_shown
        self.set_focus(self._input if is_shown else self._view)


class _Hints(Canvas):
    def __init__(self, context: UiContext, *, has_several: bool) -> None:
        super().__init__(context, id="hints")
        self._hints = [
            *(("back", "back"), ("filter", "search"), ("bottom", "follow")),
            *[("next_pane", "next file")] * has_several,
            *(("next_trouble", "next"), ("previous_trouble", "previous"), ("top", "top"), ("quit", "quit")),
        ]

    def draw(self, width: int, height: int) -> list[Line]:
        hints = list(self._hints)
        while line_width(line := key_hints(self.context, hints)) >= width and hints:
            hints.pop()
        return [[(" ", "text"), *line]]
