"""What every full screen has: a header, panes, a filter, a footer, and the keys that act on them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Vertical
from textual.geometry import Size
from textual.widget import Widget

from jobtop.protocol.events import MAX_TEXT_CHARS, Job, Recording
from jobtop.query.terms import TROUBLE, Query, Term, format_term
from jobtop.ui.bindings import bind
from jobtop.ui.context import UiContext
from jobtop.ui.panes.base import Pane
from jobtop.ui.panes.exchanges import ExchangesTable
from jobtop.ui.panes.table import TablePane
from jobtop.ui.screens.timed import TimedScreen
from jobtop.ui.widgets.canvas import Canvas
from jobtop.ui.widgets.header import Header
from jobtop.ui.widgets.history_bar import HistoryBar
from jobtop.views.base.columns import Entry
from jobtop.views.log_files import log_files_of

if TYPE_CHECKING:
    from jobtop.ui.widgets.filter_bar import FilterBar

SMALLEST_SPLIT = (60, 19)
"""Below this width or height, only the current pane is shown."""
_LOWEST_WITH_TIMELINE = 10


class MonitorScreen(TimedScreen):
    BINDINGS: ClassVar[list[BindingType]] = bind(
        *("filter", "back", "pane_1", "pane_2", "pane_3", "pane_4", "next_pane", "previous_pane", "zoom", "sort"),
        *("only_trouble", "next_trouble", "previous_trouble", "export", "copy", "sources", "help"),
        *("details", "logs", "refresh", "by_name"),
    )
    AUTO_FOCUS = ""

    def __init__(
        self,
        context: UiContext,
        panes: Sequence[Pane[Any]],
        *,
        first: int = 0,
        place: str = "",
        scope: Sequence[Term] = (),
    ) -> None:
        """`scope` is what the screen is about. It narrows the panes beneath whatever the user types."""
        super().__init__(context)
        self.panes = panes
        self.pane = panes[first]
        self.filter = Query()
        self.scope = scope
        self._header = Header(context, place)
        self._timeline = HistoryBar(context)
        self.place = place
        self._is_zoomed = False
        self._arranged_for = Size()
        self._filter_bar: FilterBar | None = None
        self._canvases: list[Canvas] = []
        for number, pane in enumerate(panes, 1):
            pane.number = number

    def compose_body(self) -> ComposeResult:
        yield from self.panes

    def compose(self) -> ComposeResult:
        yield self._header
        yield self._timeline
        yield Vertical(*self.compose_body(), id="body")
        yield self.footer

    def on_mount(self) -> None:
        self._canvases = list(self.query(Canvas))
        self.pane.is_current = True
        self.set_filter(self.filter)
        self._arrange()

    def update_from_model(self) -> None:
        is_wanted = self._timeline.should_show and self.app.size.height >= _LOWEST_WITH_TIMELINE
        if self._timeline.display != is_wanted:
            self._timeline.display = is_wanted
        for canvas in self._canvases:
            if canvas.display:
                canvas.update_from_model()

    def update_for_clock(self) -> None:
        self._header.redraw()
        for canvas in self._canvases:
            if canvas.display and canvas is not self._header:
                canvas.update_for_clock()

    def set_filter(self, query: Query) -> None:
        self.filter = query
        self._header.filter_text = query.text
        for pane in self.panes:
            pane.set_filter(query.plus(*self.scope))
        self._choose_hints()
        self.update_from_model()

    # Panes.

    def show_pane(self, pane: Pane[Any]) -> None:
        self.pane.is_current, pane.is_current = False, True
        self.pane = pane
        self._arrange()

    def _arrange(self) -> None:
        size = self._arranged_for = self.app.size
        is_alone = self._is_zoomed or size.width < SMALLEST_SPLIT[0] or size.height < SMALLEST_SPLIT[1]
        self.update_classes(
            {
                "-alone": is_alone,
                "-wide": size.width >= 120,
                "-tall": size.height >= 32,
                "-very-tall": size.height >= 54,
            }
        )
        on_the_way = self.pane.ancestors_with_self
        for widget in self.query("#body *").results(Widget):
            is_wanted = not isinstance(widget, Pane) or widget.should_show
            widget.display = widget in on_the_way or (is_wanted and not is_alone)
        if self._filter_bar is None:
            self.set_focus(self.pane)
        self._choose_hints()
        self.update_from_model()

    def _choose_hints(self) -> None:
        can_go_back = self._is_zoomed or self.place or self.filter.text
        first = ["back", "filter"] if can_go_back else ["filter"]
        self.footer.actions = [
            *first,
            *self.pane.HINTS[:2],
            "export",
            "step_back",
            "pause",
            *self.pane.HINTS[2:],
            "zoom",
            "copy",
        ]

    def on_resize(self) -> None:
        if self._arranged_for != self.app.size:
            self._arrange()

    def on_screen_resume(self) -> None:
        self.update_from_model()

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        if isinstance(self.focused, Pane) and (self.focused is not self.pane or self._filter_bar):
            self.close_filter_bar()
            self.show_pane(self.focused)

    def action_pane(self, number: int) -> None:
        if number <= len(self.panes) and self.panes[number - 1].should_show:
            self.show_pane(self.panes[number - 1])

    def action_next_pane(self, step: int = 1) -> None:
        panes = [pane for pane in self.panes if pane.should_show or pane is self.pane]
        self.show_pane(panes[(panes.index(self.pane) + step) % len(panes)])

    def action_previous_pane(self) -> None:
        self.action_next_pane(-1)

    def action_zoom(self) -> None:
        self._is_zoomed = not self._is_zoomed
        self._arrange()

    def action_back(self) -> None:
        if self._is_zoomed:
            self.action_zoom()
        elif self.filter.text:
            self.set_filter(Query())
        elif self.place:
            self.app.pop_screen()

    # The filter. Like the dialogs, its widgets are imported when first wanted, to keep them off the start-up path.

    async def action_filter(self) -> None:
        from jobtop.ui.widgets.filter_bar import FilterBar

        if self._filter_bar is None:
            bar = FilterBar(self.context, f"{self.filter.text} ".lstrip())
            self.footer.display = False
            await self.mount(bar)
            # It counts as open only now, or a pane that got the focus just before would close it while it mounts.
            self._filter_bar = bar
            self.set_focus(bar.input)

    @property
    def is_filter_bar_open(self) -> bool:
        return self._filter_bar is not None

    def on_filter_bar_changed(self, event: "FilterBar.Changed") -> None:
        if self._filter_bar is None:
            return
        self.set_filter(event.query)
        if event.is_final:
            self.close_filter_bar()

    def close_filter_bar(self) -> None:
        if self._filter_bar is not None:
            if not isinstance(self.focused, Pane):
                self.set_focus(self.pane)
            self._filter_bar.display = False
            self._filter_bar.remove()
            self._filter_bar = None
            self.footer.display = True

    # The log.

    def _focus_log(self) -> ExchangesTable | None:
        log = next((pane for pane in self.panes if isinstance(pane, ExchangesTable)), None)
        if log is not None:
            self.show_pane(log)
        return log

    def action_only_trouble(self) -> None:
        if log := self._focus_log():
            log.toggle_only_trouble()

    def action_next_trouble(self, direction: int = 1) -> None:
        log = self._focus_log()
        if log and not log.go_to_trouble(direction):
            way, other = ("below", "previous_trouble") if direction > 0 else ("above", "next_trouble")
            self.footer.show_message(
                f"No slow or failed exchange {way}; {self.context.key_label(other)} looks the other way", "muted"
            )

    def action_previous_trouble(self) -> None:
        self.action_next_trouble(-1)

    def action_by_name(self) -> None:
        from jobtop.ui.screens.latency import LatencyScreen

        if any(isinstance(pane, ExchangesTable) for pane in self.panes):
            self.app.push_screen(LatencyScreen(self))

    # The rest.

    def action_refresh(self) -> None:
        is_polled = self.context.session.refresh()
        self.footer.show_message("Asked for a poll" if is_polled else "Nothing here is polled on request", "muted")

    def action_details(self) -> None:
        from jobtop.ui.dialogs.details import DetailsDialog

        if isinstance(self.pane, TablePane) and (row := self.pane.current_row()) is not None:
            self.app.push_screen(DetailsDialog(self.context, self.pane.view, row, leads_to_job=False))

    def job_in_view(self) -> Entry[Job] | None:
        """Return the job that the whole screen is about."""
        return None

    def action_logs(self) -> None:
        from jobtop.ui.screens.job_log import LogScreen

        subjects = [row for row in (self.pane.current_row(), self.job_in_view()) if isinstance(row, Entry)]
        if logs := next(filter(None, map(log_files_of, subjects)), None):
            self.app.push_screen(LogScreen(self.context, logs))
        else:
            self.footer.show_message("No log files are reported for this row. An array has them on its tasks", "muted")

    def bookmark(self) -> Recording:
        """Say how to come back to this screen."""
        # A job has a screen to come back to. What any other screen is about becomes part of the filter.
        terms = [term for term in self.scope if term.field not in ("source", "job")]
        terms += [TROUBLE for pane in self.panes if isinstance(pane, ExchangesTable) and pane.shows_only_trouble]
        text = ""
        # What does not fit is left out whole, since half a term would mean something else.
        for piece in (self.filter.text, *map(format_term, terms)):
            if len(longer := f"{text} {piece}".strip()) <= MAX_TEXT_CHARS:
                text = longer
        job = {term.field: term.values[0] for term in self.scope if term.field in ("source", "job")}
        return Recording(
            stage="end",
            filter=text or None,
            moment=self.context.playback.moment,
            job=job.get("job"),
            job_source=job.get("source"),
            view=self.pane.view.name,
        )

    def action_copy(self) -> None:
        self.copy(self.pane.text_to_copy())

    def copy(self, text: str | None) -> None:
        if text:
            self.app.copy_to_clipboard(text)
        message = "Sent to the terminal's clipboard: " + " ".join(text.split()) if text else "Nothing to copy"
        self.footer.show_message(message, "success" if text else "muted")

    def action_sort(self) -> None:
        from jobtop.ui.dialogs.sort import SortDialog

        if isinstance(self.pane, TablePane):
            self.app.push_screen(SortDialog(self.context, self.pane))

    async def action_export(self) -> None:
        from jobtop.ui.dialogs.export import ExportDialog
        from jobtop.ui.panes.export import screen_as_svg

        await self.context.playback.wait_for_seek()
        dialog = ExportDialog(self.context, self.pane, screen_as_svg(self.app), self.bookmark())
        self.app.push_screen(dialog, lambda message: self.footer.show_message(message) if message else None)

    def action_sources(self) -> None:
        from jobtop.ui.dialogs.sources import SourcesDialog

        self.app.push_screen(SourcesDialog(self.context))

    def action_help(self) -> None:
        from jobtop.ui.dialogs.help import HelpDialog

        self.app.push_screen(HelpDialog(self.context))
