"""The views by name."""

from typing import Any

from jobtop.views.activity import ACTIVITY
from jobtop.views.base.view import View
from jobtop.views.exchanges.view import EXCHANGES
from jobtop.views.findings.view import FINDINGS
from jobtop.views.jobs import JOBS
from jobtop.views.latency.view import LATENCY
from jobtop.views.nodes import NODES
from jobtop.views.phases import PHASES
from jobtop.views.processes import PROCESSES
from jobtop.views.states import STATES

FILTERED_VIEWS: tuple[View[Any], ...] = (NODES, JOBS, PROCESSES, PHASES, EXCHANGES, FINDINGS, LATENCY)
_WHOLE_CLUSTER_VIEWS: tuple[View[Any], ...] = (STATES, ACTIVITY)
"""Only `source:` narrows these."""
VIEWS = {view.name: view for view in (*_WHOLE_CLUSTER_VIEWS, *FILTERED_VIEWS)}
