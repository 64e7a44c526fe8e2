"""Says which of the user's options mean nothing in a view."""

from collections.abc import Iterator
from typing import Any

from jobtop.model.fleet import Fleet
from jobtop.query.terms import Query, format_term
from jobtop.text.sanitize import sanitize
from jobtop.views.base.filters import applies_to
from jobtop.views.base.view import View
from jobtop.views.phases import BASELINE_COLUMNS


def unused_option_warnings(view: View[Any], fleet: Fleet, query: Query) -> Iterator[str]:
    """For an export, which has one view. On the dashboard, what one pane ignores is meant for another."""
    for term in query.terms:
        if not applies_to(view, fleet, term):
            yield sanitize(f"the filter {format_term(term)} does not apply to {view.name}")
    if fleet.baseline and BASELINE_COLUMNS.isdisjoint(view.columns):
        yield f"--baseline does not apply to {view.name}; it compares phases and latency"
