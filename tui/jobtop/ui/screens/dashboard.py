"""The first screen."""

from textual.app import ComposeResult
from textual.containers import Horizontal

from jobtop.ui.context import Context
from jobtop.ui.panes.activity import ActivityPane
from jobtop.ui.panes.exchanges import ExchangesTable
from jobtop.ui.panes.jobs import JobsTable
from jobtop.ui.panes.states import StatesPane
from jobtop.ui.screens.monitor import MonitorScreen
from jobtop.views.query import Query


class DashboardScreen(MonitorScreen):
    def __init__(self, context: Context, query: Query) -> None:
        panes = (StatesPane(context), ActivityPane(context), JobsTable(context, id="jobs"), ExchangesTable(context))
        super().__init__(context, panes, first=2)
        self.filter = query

    def compose_body(self) -> ComposeResult:
        yield Horizontal(*self.panes[:2], id="overview")
        yield from self.panes[2:]
