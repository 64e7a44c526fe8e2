"""Where Enter leads from each kind of row."""

from typing import Any

from textual.screen import Screen

from jobtop.ui.dialogs.details import DetailsDialog
from jobtop.ui.screens.job import JobScreen, TasksScreen
from jobtop.ui.screens.latency import NamedExchangesScreen
from jobtop.ui.screens.monitor import MonitorScreen
from jobtop.ui.screens.nodes import NodeJobsScreen, NodesScreen
from jobtop.views.base.view import View


def screen_for(origin: MonitorScreen, view: View[Any], row: Any) -> Screen[None]:
    context = origin.context
    match view.name:
        case "states":
            return NodesScreen(context, row.state, origin.filter)
        case "nodes":
            return NodeJobsScreen(context, row.cluster.name, row.record.id)
        case "latency":
            return NamedExchangesScreen(origin, row)
        case "jobs":
            jobs, job_id = row.cluster.jobs, row.record.id
            has_tasks = any(jobs.by_id[other].parent == job_id for other in jobs.ids_named(job_id))
            is_listing_them = isinstance(origin, TasksScreen) and origin.job_id == job_id
            return (TasksScreen if has_tasks and not is_listing_them else JobScreen)(context, row.cluster.name, job_id)
    return DetailsDialog(context, view, row, leads_to_job=not isinstance(origin, JobScreen))
