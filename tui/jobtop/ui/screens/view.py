"""The screen for any view in the catalog."""

from collections.abc import Sequence
from typing import Any

from jobtop.query.terms import Query, Term
from jobtop.ui.context import UiContext
from jobtop.ui.panes.capacity import CapacityTable
from jobtop.ui.panes.changes import ChangesTable
from jobtop.ui.panes.exchanges import ExchangesTable
from jobtop.ui.panes.gpus import GpusTable
from jobtop.ui.panes.jobs import JobsTable
from jobtop.ui.panes.latency import LatencyTable
from jobtop.ui.panes.nodes import NodesTable
from jobtop.ui.panes.processes import ProcessesTable
from jobtop.ui.panes.table import TablePane
from jobtop.ui.panes.time_spent import TimeTable
from jobtop.ui.panes.usage import UsageTable
from jobtop.ui.screens.monitor import MonitorScreen
from jobtop.views.base.view import View

_OWN_TABLES: Sequence[type[TablePane[Any]]] = (
    NodesTable,
    JobsTable,
    ProcessesTable,
    ExchangesTable,
    LatencyTable,
    GpusTable,
    TimeTable,
    UsageTable,
    CapacityTable,
)
"""The panes that add colours, keys or destinations to their view. Those that suit only one screen are left out."""


class _PlainTable(TablePane[Any]):
    """A table of any view, drawn only from what the view says of itself."""

    def __init__(self, context: UiContext, view: View[Any]) -> None:
        self.view = view
        super().__init__(context, id="view-table")


def _table_for(context: UiContext, view: View[Any]) -> TablePane[Any]:
    if view.name == ChangesTable.view.name:
        return ChangesTable(context, view)
    for table_type in _OWN_TABLES:
        if table_type.view is view:
            return table_type(context)
    return _PlainTable(context, view)


class ViewScreen(MonitorScreen):
    """One view as a table: in its own pane if it has one, else in a plain one, which needs no code for that view."""

    def __init__(
        self,
        context: UiContext,
        view: View[Any],
        query: Query,
        *,
        fixed_terms: Sequence[Term] = (),
        breadcrumb: str = "",
    ) -> None:
        table = _table_for(context, view)
        super().__init__(context, [table], breadcrumb=breadcrumb or view.name, query=query, fixed_terms=fixed_terms)
