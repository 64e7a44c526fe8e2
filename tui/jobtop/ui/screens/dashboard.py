"""The first screen."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal

from jobtop.query.terms import Query
from jobtop.ui.bindings import bind
from jobtop.ui.context import UiContext
from jobtop.ui.panes.activity import ActivityPane
from jobtop.ui.panes.exchanges import ExchangesTable
from jobtop.ui.panes.jobs import JobsTable
from jobtop.ui.panes.states import StatesPane
from jobtop.ui.screens.actions.clipboard import copy_and_confirm
from jobtop.ui.screens.monitor import MonitorScreen


class DashboardScreen(MonitorScreen):
    """The Nodes, Activity, Jobs and Exchanges panes, for all sources."""

    BINDINGS: ClassVar[list[BindingType]] = bind("copy_range")

    def __init__(self, context: UiContext, query: Query) -> None:
        self._states = StatesPane(context)
        jobs = JobsTable(context)
        panes = (self._states, ActivityPane(context), jobs, ExchangesTable(context))
        super().__init__(context, panes, first_pane=jobs, query=query)

    def compose_body(self) -> ComposeResult:
        yield Horizontal(*self.panes[:2], id="overview")
        yield from self.panes[2:]

    def action_copy_range(self) -> None:
        copy_and_confirm(self, self._states.highlighted_range())
