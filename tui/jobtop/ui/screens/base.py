"""The layout of a screen of panes: header, history bar, panes and footer."""

from collections.abc import Sequence
from typing import Any

from textual import events
from textual.app import ComposeResult
from textual.css.scalar import Scalar
from textual.geometry import Size
from textual.widget import Widget

from jobtop.protocol.events import Job
from jobtop.query.terms import Query, Term
from jobtop.ui.context import UiContext
from jobtop.ui.panes.base import Pane
from jobtop.ui.panes.tabs import Tabs
from jobtop.ui.terminal.screen import FullSizeScreen
from jobtop.ui.widgets.canvas import Canvas
from jobtop.ui.widgets.footer import Footer, Hint, usual_hints
from jobtop.ui.widgets.header import Header
from jobtop.ui.widgets.history_bar import HistoryBar
from jobtop.ui.widgets.map_notice import MapNotice
from jobtop.views.base.columns import Entry
from jobtop.views.base.view import View

_MIN_SPLIT_SIZE = Size(60, 19)
"""Below this width or height, only the current pane is shown."""
_MIN_HEIGHT_FOR_EXTRAS = 10
"""Below this height, there is no history bar and no banner."""
_MIN_WIDE_COLUMNS = 120
_HEADER_AND_FOOTER_LINES = 2


def set_height(widget: Widget, lines: int | None) -> None:
    """Fix a widget's height, or with None leave it to the style sheet. Only a change makes Textual lay out again."""
    if widget.styles.inline.height != (None if lines is None else Scalar.from_number(lines)):
        widget.styles.height = lines


class PaneScreen(FullSizeScreen, inherit_bindings=False):
    """Lays out panes under one filter, and keeps them current. It has no keys: `MonitorScreen` adds those."""

    AUTO_FOCUS = ""

    def __init__(
        self,
        context: UiContext,
        panes: Sequence[Pane[Any] | Tabs],
        *,
        banner: Pane[Any] | None = None,
        first_pane: Pane[Any] | None = None,
        breadcrumb: str = "",
        query: Query | None = None,
        fixed_terms: Sequence[Term] = (),
    ) -> None:
        super().__init__()
        self.context = context
        numbered = [each if isinstance(each, Tabs) else Tabs(each) for each in panes]
        for number, tabs in enumerate(numbered, 1):
            for pane in tabs.panes:
                pane.number = number
        self._banner = banner
        """A pane without a number above the others, which is as high as it wants."""
        self._all_tabs = numbered if banner is None else [Tabs(banner), *numbered]
        self.panes = [pane for tabs in self._all_tabs for pane in tabs.panes]
        """Every pane, hidden tabs included."""
        self.pane = self._first_pane = first_pane or numbered[0].shown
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
        self._map_notice = MapNotice(context)
        self._arranged_for = Size()
        self._canvases: list[Canvas] = []
        self._body_widgets: list[Widget] = []
        self._absent_panes: list[Pane[Any]] = []
        """Those that took no room at the last arrangement, because they had nothing to show."""

    @property
    def front_panes(self) -> list[Pane[Any]]:
        """The panes that are not behind another tab."""
        return [tabs.shown for tabs in self._all_tabs]

    @property
    def is_pane_alone(self) -> bool:
        """Whether the other numbered panes are hidden, by the zoom or for lack of room."""
        size = self.app.size
        return self.is_zoomed or size.width < _MIN_SPLIT_SIZE.width or size.height < _MIN_SPLIT_SIZE.height

    def compose_body(self) -> ComposeResult:
        """Yield what lies between the header and the footer."""
        yield from self.panes

    def compose(self) -> ComposeResult:
        # Set later, it would have every widget styled again.
        self.set_class(self.app.size.width >= _MIN_WIDE_COLUMNS, "-wide", update=False)
        yield self._header
        yield self._history_bar
        yield self._map_notice
        yield Widget(*self.compose_body(), id="body")
        yield self.footer

    def on_mount(self) -> None:
        self._canvases = list(self.query(Canvas))
        self._body_widgets = list(self.query("#body *"))
        self.pane.is_current = True
        self._display_panes()
        self.set_filter(self.filter)

    def on_resize(self) -> None:
        if self._arranged_for != self.app.size:
            self._arrange_panes()

    def on_screen_resume(self, event: events.ScreenResume) -> None:
        if not self.stack_updates:
            # This is the first time, and each widget has only just been styled.
            event.refresh_styles = False
        self.update_from_model()

    def update_from_model(self) -> None:
        """Show the model as it is now."""
        self._update_hints()
        shows_bar = self._history_bar.should_show and self.app.size.height >= _MIN_HEIGHT_FOR_EXTRAS
        if self._history_bar.display != shows_bar:
            self._history_bar.display = shows_bar
        for canvas in self._canvases_to_update():
            canvas.update_from_model()
        self.fit_to_content()

    def update_for_clock(self) -> None:
        """Update the screen when no event has arrived, and only the clock has moved."""
        self._header.redraw()
        for canvas in self._canvases_to_update():
            if canvas is not self._header:
                canvas.update_for_clock()
        self.fit_to_content()

    def _canvases_to_update(self) -> list[Canvas]:
        """Return what is on screen, and the panes that must be updated to learn that they should be."""
        return [canvas for canvas in self._canvases if canvas.display or canvas in self._absent_panes]

    def fit_to_content(self) -> None:
        """Show, hide and size the panes by what they hold now."""
        if self._absent_panes != [pane for pane in self.front_panes if not pane.should_show]:
            self.show_pane(self.pane if self.pane.should_show else self.tabs_of(self._first_pane).shown)
            return
        size = self.app.size
        lines = size.height - _HEADER_AND_FOOTER_LINES - self._history_bar.display - self._map_notice.line_count
        if (banner := self._banner) and banner.display:
            height = min(banner.wanted_height(size.width), max(1, lines // 3))
            set_height(banner, None if self.is_pane_alone and banner is self.pane else height)
            lines -= height
        self.size_panes(lines)

    def size_panes(self, lines: int) -> None:
        """Set the heights of the numbered panes, which have `lines` in all. By default the style sheet does."""

    def set_filter(self, query: Query) -> None:
        """Narrow every pane by a new filter."""
        self.filter = query
        self._header.filter_text = query.text
        for pane in self.panes:
            pane.set_filter(query.plus(*self.fixed_terms))
        self.update_from_model()

    def subject_job(self) -> Entry[Job] | None:
        """Return the job that the whole screen is about, if there is one."""
        return None

    def own_hints(self) -> Sequence[Hint]:
        """Return the hints that the footer offers on this screen, whichever pane is current."""
        return ()

    def find_pane(self, view: View[Any]) -> Pane[Any] | None:
        """Return this screen's pane for a view or a variant of it, if it has one."""
        return next((pane for pane in self.panes if pane.view.name == view.name), None)

    def tabs_of(self, pane: Pane[Any]) -> Tabs:
        """Return the tabs that a pane is among, if only by itself."""
        return next(tabs for tabs in self._all_tabs if pane in tabs.panes)

    def open_on(self, pane: Pane[Any]) -> None:
        """Make a pane the first of its tabs, unless the user has gone to one of them."""
        if self.tabs_of(pane).open_on(pane):
            self._display_panes()

    def show_pane(self, pane: Pane[Any]) -> None:
        """Make a pane the current one, in front of any other tabs."""
        self.tabs_of(pane).choose(pane)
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
        self._display_panes()
        self.update_from_model()

    def _display_panes(self) -> None:
        """Choose which panes show, and set the CSS class that sizes them."""
        size = self._arranged_for = self.app.size
        is_alone = self.is_pane_alone
        self.set_class(size.width >= _MIN_WIDE_COLUMNS, "-wide")
        front = self.front_panes
        self._absent_panes = [pane for pane in front if not pane.should_show]
        always_shown = self.pane.ancestors_with_self
        has_room_for_banner = not self.is_zoomed and size.height >= _MIN_HEIGHT_FOR_EXTRAS
        for widget in self._body_widgets:
            should_show = not isinstance(widget, Pane) or (widget in front and widget.should_show)
            has_room = has_room_for_banner if widget is self._banner else not is_alone
            widget.display = widget in always_shown or (should_show and has_room)
        for pane in self.panes:
            pane.is_zoomed = self.is_zoomed
        self.focus_current_pane()

    def _update_hints(self) -> None:
        """List the footer's hints, the most useful first, since a narrow screen drops the last."""
        can_go_back = self.is_zoomed or self.breadcrumb or self.filter.text
        first = ["back", "filter"] if can_go_back else ["filter"]
        main, other = self.pane.HINTS[:2], self.pane.HINTS[2:]
        if self._banner and self._banner.should_show and self._banner is not self.pane:
            first.append("findings")
        rest = usual_hints(*dict.fromkeys([*main, "export", "step_back", "pause", *other, "zoom", "copy"]))
        self.footer.hints = [*usual_hints(*first), *self.own_hints(), *rest]
        self.footer.leading_hints = self.pane.LEADING_HINTS
