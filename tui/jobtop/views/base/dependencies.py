"""A view's rows, filtered and sorted."""

from collections.abc import Hashable
from typing import Any

from jobtop.model.fleet import Fleet
from jobtop.query.terms import NO_TASKS, Query
from jobtop.views.base.filters import applies_to
from jobtop.views.base.sorting import Sort
from jobtop.views.base.view import View
from jobtop.views.vocabulary import column_for


def stamp_of(view: View[Any], fleet: Fleet, query: Query, sort: Sort) -> Hashable:
    """Return what a view's rows depend on. A big table must not be rebuilt for a change that cannot touch it."""
    clusters = fleet.clusters.values()
    terms = [term for term in query.terms if term != NO_TASKS and applies_to(view, fleet, term)]
    columns = [sort.column, *(column_for(view, term.field) for term in terms if term.field)]
    is_computed = any(column and not column.is_recorded and not column.unit.is_text for column in columns)
    stamp = [view.version(cluster) for cluster in clusters]
    if is_computed or any(term.field in ("job", "node", "is") for term in terms):
        stamp += [(cluster.jobs.version, cluster.jobs.processes.version) for cluster in clusters]
    if is_computed:
        stamp += [int(cluster.clock.now) for cluster in clusters]
    return (fleet, tuple(terms), *stamp)
