"""Every view, by name. To add one, import it and list it here: see docs/contributing/new-view.md."""

from typing import Any

from jobtop.views.activity import ACTIVITY
from jobtop.views.base.view import View
from jobtop.views.capacity.view import CAPACITY
from jobtop.views.changes.view import CHANGES
from jobtop.views.exchanges.view import EXCHANGES
from jobtop.views.failure_groups import FAILURES
from jobtop.views.findings.view import FINDINGS
from jobtop.views.gpus import GPUS
from jobtop.views.jobs import JOBS
from jobtop.views.latency.view import LATENCY
from jobtop.views.nodes import NODES
from jobtop.views.phases import PHASES
from jobtop.views.processes import PROCESSES
from jobtop.views.states import STATES
from jobtop.views.time_spent import TIME_SPENT
from jobtop.views.usage.view import USAGE

_BUILT_IN: list[View[Any]] = [
    STATES,
    ACTIVITY,
    NODES,
    JOBS,
    PROCESSES,
    PHASES,
    EXCHANGES,
    FINDINGS,
    LATENCY,
    CHANGES,
    FAILURES,
    GPUS,
    TIME_SPENT,
    USAGE,
    CAPACITY,
]
VIEWS = {view.name: view for view in _BUILT_IN}
"""In the order in which the help and the command palette list them."""


def filtered_views() -> list[View[Any]]:
    """Return the views whose rows a filter tests, which leaves out the summaries of whole clusters."""
    return [view for view in VIEWS.values() if view.is_filtered]
