"""The nodes in one state, and the jobs on one node."""

from typing import ClassVar

from textual.binding import BindingType

from jobtop.query.terms import Query, exactly
from jobtop.ui.bindings import bind
from jobtop.ui.context import UiContext
from jobtop.ui.panes.jobs import JobsTable
from jobtop.ui.panes.nodes import NodesTable
from jobtop.ui.screens.actions.clipboard import copy_and_confirm
from jobtop.ui.screens.monitor import MonitorScreen
from jobtop.views.base.filters import selection_for
from jobtop.views.states import state_name


class NodesScreen(MonitorScreen):
    """The nodes in one state, or with "total", all nodes."""

    BINDINGS: ClassVar[list[BindingType]] = bind("copy_range")

    def __init__(self, context: UiContext, state: str, query: Query) -> None:
        self._table = NodesTable(context)
        breadcrumb, terms = "all nodes", []
        if state != "total":
            breadcrumb = f"{state_name(selection_for(context.fleet, query).clusters, state)} nodes"
            terms = [exactly("state", state)]
        super().__init__(context, [self._table], breadcrumb=breadcrumb, query=query, fixed_terms=terms)

    def action_copy_range(self) -> None:
        copy_and_confirm(self, self._table.node_range if self._table.current_row() else None)


class NodeJobsScreen(MonitorScreen):
    """The jobs that run on one node."""

    def __init__(self, context: UiContext, source: str, node_id: str) -> None:
        terms = (exactly("source", source), exactly("node", node_id))
        super().__init__(context, [JobsTable(context, id="jobs")], breadcrumb=f"jobs on {node_id}", fixed_terms=terms)
