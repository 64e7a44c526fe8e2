"""Every view, by name. To add one, import it and list it here: see docs/contributing/new-view.md."""

from typing import Any

from jobtop.text.suggestions import suggest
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


def view_names() -> dict[str, View[Any]]:
    """Return the views by every name that a user may give: their own, and then their aliases."""
    return VIEWS | {alias: view for view in VIEWS.values() for alias in view.aliases if alias not in VIEWS}


def view_named(name: str) -> View[Any]:
    """Return the view that a user named, or raise ValueError with a suggestion."""
    views = view_names()
    if (view := views.get(name.strip().lower())) is None:
        raise ValueError(f"there is no view {name!r}; {suggest(name, views)}")
    return view


def filtered_views() -> list[View[Any]]:
    """Return the views whose rows a filter tests, which leaves out the summaries of whole clusters."""
    return [view for view in VIEWS.values() if view.is_filtered]
