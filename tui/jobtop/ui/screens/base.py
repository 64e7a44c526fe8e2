"""The layout of a screen of panes: header, history bar, panes and footer."""

from collections.abc import Sequence
from typing import Any

from textual.app import ComposeResult
from textual.containers import Vertical
from textual.geometry import Size
from textual.widget import Widget

from jobtop.protocol.events import Job
from jobtop.query.terms import Query, Term
from jobtop.ui.context import UiContext
from jobtop.ui.panes.base import Pane
from jobtop.ui.terminal.screen import FullSizeScreen
from jobtop.ui.widgets.canvas import Canvas
from jobtop.ui.widgets.footer import Footer
from jobtop.ui.widgets.header import Header
from jobtop.ui.widgets.history_bar import HistoryBar
from jobtop.ui.widgets.map_notice import MapNotice
from jobtop.views.base.columns import Entry
from jobtop.views.base.view import View

_MIN_SPLIT_SIZE = Size(60, 19)
"""Below this width or height, only the current pane is shown."""
_MIN_HEIGHT_FOR_HISTORY_BAR = 10


class PaneScreen(FullSizeScreen, inherit_bindings=False):
    """Lays out panes under one filter, and keeps them current. It has no keys: `MonitorScreen` adds those."""

    AUTO_FOCUS = ""

    def __init__(
        self,
        context: UiContext,
        panes: Sequence[Pane[Any]],
        *,
        first_pane: Pane[Any] | None = None,
        breadcrumb: str = "",
        query: Query | None = None,
        fixed_terms: Sequence[Term] = (),
    ) -> None:
        super().__init__()
        self.context = context
        self.panes = panes
        self.pane = first_pane or panes[0]
        """The pane that keys act on."""
        self.breadcrumb = breadcrumb
        """What the header calls this screen. Only the dashboard has none."""
        self.filter = query or Query()
        """The filter that the user sees and edits."""
        self.fixed_terms = fixed_terms
        """What the screen is about, such as one job. They narrow the panes whatever the user types."""
        self.is_zoomed = False
        self.footer = Footer(context)
        self._header = Header(context, breadcrumb)
        self._history_bar = HistoryBar(context)
        self._arranged_for = Size()
        self._canvases: list[Canvas] = []
        for number, pane in enumerate(panes, 1):
            pane.number = number

    def compose_body(self) -> ComposeResult:
        """Yield what lies between the header and the footer."""
        yield from self.panes

    def compose(self) -> ComposeResult:
        yield self._header
        yield self._history_bar
        yield MapNotice(self.context)
        yield Vertical(*self.compose_body(), id="body")
        yield self.footer

    def on_mount(self) -> None:
        self._canvases = list(self.query(Canvas))
        self.pane.is_current = True
        self.set_filter(self.filter)
        self._arrange_panes()

    def on_resize(self) -> None:
        if self._arranged_for != self.app.size:
            self._arrange_panes()

    def on_screen_resume(self) -> None:
        self.update_from_model()

    def update_from_model(self) -> None:
        """Show the model as it is now."""
        shows_bar = self._history_bar.should_show and self.app.size.height >= _MIN_HEIGHT_FOR_HISTORY_BAR
        if self._history_bar.display != shows_bar:
            self._history_bar.display = shows_bar
        for canvas in self._canvases:
            if canvas.display:
                canvas.update_from_model()

    def update_for_clock(self) -> None:
        """Update the screen when no event has arrived, and only the clock has moved."""
        self._header.redraw()
        for canvas in self._canvases:
            if canvas.display and canvas is not self._header:
                canvas.update_for_clock()

    def set_filter(self, query: Query) -> None:
        """Narrow every pane by a new filter."""
        self.filter = query
        self._header.filter_text = query.text
        for pane in self.panes:
            pane.set_filter(query.plus(*self.fixed_terms))
        self._update_hints()
        self.update_from_model()

    def subject_job(self) -> Entry[Job] | None:
        """Return the job that the whole screen is about, if there is one."""
        return None

    def find_pane(self, view: View[Any]) -> Pane[Any] | None:
        """Return this screen's pane for a view, if it has one."""
        return next((pane for pane in self.panes if pane.view is view), None)

    def show_pane(self, pane: Pane[Any]) -> None:
        """Make a pane the current one."""
        self.pane.is_current = False
        self.pane = pane
        pane.is_current = True
        self._arrange_panes()

    def toggle_zoom(self) -> None:
        """Give the current pane the whole screen, or bring the others back."""
        self.is_zoomed = not self.is_zoomed
        self._arrange_panes()

    def focus_current_pane(self) -> None:
        """Send keys to the current pane."""
        self.set_focus(self.pane)

    def _arrange_panes(self) -> None:
        """Choose which panes show, and set the CSS classes that size them."""
        size = self._arranged_for = self.app.size
        is_alone = self.is_zoomed or size.width < _MIN_SPLIT_SIZE.width or size.height < _MIN_SPLIT_SIZE.height
        self.update_classes(
            {
                "-alone": is_alone,
                "-wide": size.width >= 120,
                "-tall": size.height >= 32,
                "-very-tall": size.height >= 54,
            }
        )
        always_shown = self.pane.ancestors_with_self
        for widget in self.query("#body *").results(Widget):
            should_show = not isinstance(widget, Pane) or widget.should_show
            widget.display = widget in always_shown or (should_show and not is_alone)
        self.focus_current_pane()
        self._update_hints()
        self.update_from_model()

    def _update_hints(self) -> None:
        """List the footer's hints, the most useful first, since a narrow screen drops the last."""
        can_go_back = self.is_zoomed or self.breadcrumb or self.filter.text
        first = ["back", "filter"] if can_go_back else ["filter"]
        main, other = self.pane.HINTS[:2], self.pane.HINTS[2:]
        self.footer.actions = [*first, *main, "export", "step_back", "pause", *other, "zoom", "copy"]
