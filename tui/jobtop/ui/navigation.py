"""Opens the screen or dialog for each destination."""

from functools import partial
from typing import assert_never

from jobtop.query.terms import Query, exactly
from jobtop.ui import destinations
from jobtop.ui.dialogs.details import DetailsDialog
from jobtop.ui.panes.listing import ListingPane
from jobtop.ui.screens.actions.past_moment import go_to_past_moment
from jobtop.ui.screens.base import PaneScreen
from jobtop.ui.screens.job import JobScreen, TasksScreen
from jobtop.ui.screens.latency import LatencyScreen
from jobtop.ui.screens.view import ViewScreen
from jobtop.views.base.filters import member_query, selection_for
from jobtop.views.jobs import JOBS
from jobtop.views.nodes import NODES
from jobtop.views.states import state_name


def navigate(origin: PaneScreen, destination: destinations.Destination) -> None:
    """Go to a destination from the screen that is showing."""
    app, context = origin.app, origin.context
    match destination:
        case destinations.NodesInState(state):
            app.push_screen(_nodes_screen(origin, state))
        case destinations.JobsOnNode(source, node_id):
            on_node = (exactly("source", source), exactly("node", node_id))
            app.push_screen(ViewScreen(context, JOBS, Query(), fixed_terms=on_node, breadcrumb=f"jobs on {node_id}"))
        case destinations.OneJob(source, job_id, pane):
            job_screen = JobScreen(context, source, job_id)
            app.push_screen(job_screen)
            if pane is not None:
                job_screen.call_later(_show_other_pane, job_screen, pane)
        case destinations.TasksOfArray(source, job_id, query):
            tasks_screen = TasksScreen(context, source, job_id)
            tasks_screen.filter = query
            app.push_screen(tasks_screen)
        case destinations.ExchangesByName():
            app.push_screen(LatencyScreen(origin))
        case destinations.RowsOfView(view, terms, label, group_view):
            fixed_terms = (*origin.fixed_terms, *terms)
            query = member_query(group_view, origin.filter) if group_view else origin.filter
            app.push_screen(ViewScreen(context, view, query, fixed_terms=fixed_terms, breadcrumb=label))
        case destinations.OtherPane():
            _show_other_pane(origin, destination)
        case destinations.RowDetails():
            app.push_screen(DetailsDialog(context, destination, open_job=partial(_replace_dialog_with_job, origin)))
        case destinations.PastMoment():
            go_to_past_moment(origin, destination)
        case _:
            assert_never(destination)


def _nodes_screen(origin: PaneScreen, state: str) -> ViewScreen:
    context, query = origin.context, origin.filter
    if state == "total":
        return ViewScreen(context, NODES, query, breadcrumb="all nodes")
    name = state_name(selection_for(context.fleet, query).clusters, state)
    return ViewScreen(context, NODES, query, fixed_terms=[exactly("state", state)], breadcrumb=f"{name} nodes")


def _show_other_pane(screen: PaneScreen, destination: destinations.OtherPane) -> None:
    pane = screen.find_pane(destination.view)
    if pane is None:
        return
    screen.set_filter(destination.filter)
    if destination.row_key is not None and isinstance(pane, ListingPane):
        pane.select_row(destination.row_key)
    screen.show_pane(pane)


def _replace_dialog_with_job(origin: PaneScreen, job: destinations.OneJob) -> None:
    origin.app.switch_screen(JobScreen(origin.context, job.source, job.job_id))
