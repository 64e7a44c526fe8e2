"""Decides when a table is out of date. A big one must not be rebuilt for a change that cannot touch it."""

from collections.abc import Hashable
from typing import Any

from jobtop.model.fleet import Fleet
from jobtop.query.terms import Query
from jobtop.views.base.columns import Column
from jobtop.views.base.filters import applies_to, view_tested_by
from jobtop.views.base.sorting import Sort
from jobtop.views.base.versions import JOB_AND_PROCESS_TABLES, WHOLE_SECONDS, Dependency
from jobtop.views.base.view import View


def stamp_of(view: View[Any], fleet: Fleet, query: Query, sort: Sort) -> Hashable:
    """Return a value that changes with whatever the view, the query's terms and the sort's column depend on."""
    terms = tuple(term for term in query.terms if applies_to(view, fleet, term))
    dependencies = [view.depends_on, *_column_dependencies(view, sort.column)]
    for term in terms:
        if term.field is not None:
            tested = view_tested_by(view, fleet, term)
            dependencies += _column_dependencies(tested, tested.column_for(term.field))
            field = tested.filter_field(term.field)
            if field is not None and field.depends_on is not None:
                dependencies.append(field.depends_on)
    return fleet, terms, *(dependency(fleet) for dependency in dependencies)


def _column_dependencies(view: View[Any], column: Column[Any] | None) -> tuple[Dependency, ...]:
    """Return what a column reads beyond its view's dependency: an age or a sum may change while its record does not."""
    # A group's row holds all of its figures.
    if column is None or column.is_recorded or column.unit.is_text or view.grouping is not None:
        return ()
    return JOB_AND_PROCESS_TABLES, WHOLE_SECONDS
