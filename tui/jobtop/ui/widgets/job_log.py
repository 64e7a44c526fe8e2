"""The widget that fills the screen of a job's logs."""

from typing import ClassVar

from textual.binding import BindingType

from jobtop.ui.bindings import bind
from jobtop.ui.context import UiContext
from jobtop.ui.styled_text import Line
from jobtop.ui.widgets.border import Content
from jobtop.ui.widgets.job_log_display import JobLogDisplay
from jobtop.ui.widgets.scrollable import Scrollable
from jobtop.views.log_files import LogFiles


class JobLogViewer(Scrollable):
    """Shows a `JobLogDisplay` in a border, and gives it the keys that scroll and wrap."""

    BINDINGS: ClassVar[list[BindingType]] = bind("left", "right", "wrap")

    def __init__(self, context: UiContext, files: LogFiles) -> None:
        super().__init__(context, id="log")
        self.shown = JobLogDisplay(context, files, self.redraw)

    def on_unmount(self) -> None:
        self.shown.close()

    def move(self, lines: int) -> None:
        self.shown.tail.move(lines)

    def action_left(self) -> None:
        self.shown.scroll_sideways(-1)

    def action_right(self) -> None:
        self.shown.scroll_sideways(1)

    def action_wrap(self) -> None:
        self.shown.toggle_wrap()

    def heading(self) -> Line:
        *position, (path, _) = self.shown.name(self.size.width - 14)
        return [*position, (path, "bold frame-focus")]

    def draw_content(self, width: int, height: int) -> Content:
        return self.shown.draw(width, height)
