"""Where Enter leads from each kind of row."""

from typing import Any

from textual.screen import Screen

from jobtop.ui.screens.details import DetailsDialog
from jobtop.ui.screens.job import JobScreen
from jobtop.ui.screens.monitor import MonitorScreen
from jobtop.ui.screens.nodes import NodeJobsScreen, NodesScreen
from jobtop.views.view import View


def screen_for(origin: MonitorScreen, view: View[Any], row: Any) -> Screen[None]:
    context = origin.context
    match view.name:
        case "states":
            return NodesScreen(context, row.state, origin.filter)
        case "nodes":
            return NodeJobsScreen(context, row.cluster.name, row.record.id)
        case "jobs":
            return JobScreen(context, row.cluster.name, row.record.id)
    return DetailsDialog(context, view, row, leads_to_job=not isinstance(origin, JobScreen))
