"""The first screen."""

from time import monotonic
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.geometry import Size
from textual.widget import Widget

from jobtop.query.terms import Query
from jobtop.ui.bindings import bind
from jobtop.ui.context import UiContext
from jobtop.ui.panes.activity import ActivityPane
from jobtop.ui.panes.capacity import CapacityTable
from jobtop.ui.panes.changes import ChangesTable
from jobtop.ui.panes.exchanges import ExchangesTable
from jobtop.ui.panes.headlines import HeadlinesPane
from jobtop.ui.panes.job_log import JobLogPane
from jobtop.ui.panes.jobs import JobsTable
from jobtop.ui.panes.listing import ListingPane
from jobtop.ui.panes.states import StatesPane
from jobtop.ui.panes.tabs import Tabs
from jobtop.ui.panes.usage import UsageTable
from jobtop.ui.screens.actions.clipboard import copy_and_confirm
from jobtop.ui.screens.base import set_height
from jobtop.ui.screens.dashboard_heights import Heights, SteadyHeights, height_wanted_by, share_lines
from jobtop.ui.screens.monitor import MonitorScreen

_MIN_OVERVIEW_LIMIT = 7
"""The overview may take a quarter of the screen, or this many lines if that is more."""


class DashboardScreen(MonitorScreen):
    """The findings, over the four numbered panes, for all sources."""

    BINDINGS: ClassVar[list[BindingType]] = bind("copy_range")

    def __init__(self, context: UiContext, query: Query) -> None:
        self._states = StatesPane(context)
        self._jobs = JobsTable(context)
        self._exchanges = ExchangesTable(context)
        self._changes = ChangesTable(context)
        self._job_log = JobLogPane(context)
        self._headlines = HeadlinesPane(context)
        self._left = Tabs(self._states, CapacityTable(context))
        self._right = Tabs(ActivityPane(context))
        self._middle = Tabs(self._jobs, UsageTable(context))
        self._logs = Tabs(self._exchanges, self._changes, self._job_log)
        self._overview = Widget(*self._left.panes, *self._right.panes, id="overview")
        self._steady = SteadyHeights()
        self._steady_for = Size()
        tabs = (self._left, self._right, self._middle, self._logs)
        super().__init__(context, tabs, banner=self._headlines, first_pane=self._jobs, query=query)
        self._listing_panes = [pane for pane in self.panes if isinstance(pane, ListingPane)]
        self._had_rows = [False] * len(self._listing_panes)
        for listing_pane in self._listing_panes:
            listing_pane.after_redraw = self._follow_listings
        for pane in self._left.panes:
            pane.add_class("-left", update=False)

    def compose_body(self) -> ComposeResult:
        yield self._headlines
        yield self._overview
        yield from self._middle.panes
        yield from self._logs.panes

    def action_copy_range(self) -> None:
        copy_and_confirm(self, self._states.highlighted_range())

    def update_from_model(self) -> None:
        clusters = self.context.fleet.clusters.values()
        opens_on_changes = clusters and all(cluster.opens_on == "changes" for cluster in clusters)
        self.open_on(self._changes if opens_on_changes else self._exchanges)
        if self._job_log.display and not self._jobs.display:
            # The Log tab is zoomed, or Usage is in front, and it still follows the job under the cursor.
            self._jobs.update_from_model()
        super().update_from_model()

    def _follow_listings(self) -> None:
        """Give the Log tab the job under the cursor, and make room for rows that were found in the background."""
        if (has_rows := [bool(pane.rows) for pane in self._listing_panes]) != self._had_rows:
            self._had_rows = has_rows
            self.call_later(self.fit_to_content)
        if self._job_log.display:
            self._job_log.show_job(self._jobs.rows[self._jobs.cursor] if self._jobs.rows else None)

    def size_panes(self, lines: int) -> None:
        """Share the lines by what each pane has to show. The jobs get what the others leave."""
        heights = None if self.is_pane_alone else share_lines(self._wanted_heights(), lines)
        set_height(self._overview, heights and heights.overview)
        for pane in self._logs.panes:
            set_height(pane, heights and heights.logs)

    def _wanted_heights(self) -> Heights:
        width, height = size = self.app.size
        if size != self._steady_for:
            self._steady, self._steady_for = SteadyHeights(), size
        left_width = width // 2 if self.has_class("-wide") else width * 5 // 8
        overview = max(
            height_wanted_by(self._left.shown, left_width, height),
            height_wanted_by(self._right.shown, width - left_width, height),
        )
        # Whoever turns to what is free wants all of its rows.
        limit = max(_MIN_OVERVIEW_LIMIT, height // 4) if self._left.shown is self._states else height // 2
        wanted = Heights(
            min(overview, limit),
            height_wanted_by(self._middle.shown, width, height),
            height_wanted_by(self._logs.shown, width, height),
        )
        return self._steady.follow(wanted, monotonic())
