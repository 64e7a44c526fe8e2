"""The listing that serves any view without one of its own: it makes all the rows, filters them and sorts them."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from jobtop.model.boundedlog.masks import ObjectBlock, apply_mask
from jobtop.model.fleet import Fleet
from jobtop.query.terms import Query
from jobtop.timing.steps import Steps, in_slices
from jobtop.views.base.columns import Column
from jobtop.views.base.dependencies import JOB_AND_PROCESS_TABLES, WHOLE_SECONDS, Dependency
from jobtop.views.base.filters import applies_to, compile_filter, member_query, selection_for, view_tested_by
from jobtop.views.base.listing import Listing
from jobtop.views.base.sorting import Sort, order_in_steps, sort_in_steps, sort_key
from jobtop.views.base.view import FieldSlices, View

R = TypeVar("R")


def listing_of(view: View[R], query: Query, sort: Sort) -> Listing[R]:
    """Return a new listing of any view. It is empty until its first `update`."""
    return view.listing(view, query, sort) if view.listing else StandardListing(view, query, sort)


class StandardListing(Listing[R]):
    """A listing that starts again from the view's rows at each update."""

    def __init__(self, view: View[R], query: Query, sort: Sort) -> None:
        super().__init__(view.key, query, sort)
        self._view = view

    def _stamp_of(self, fleet: Fleet) -> Hashable:
        return stamp_of(self._view, fleet, self.query, self.sort)

    def _total_of_rows(self) -> R | None:
        return self._view.total(self.rows) if self._view.total and self.rows else None

    def _notes_on_rows(self, fleet: Fleet) -> Iterable[str]:
        return self._view.notes(fleet, self.rows)

    def _make_rows(self, fleet: Fleet) -> Steps[Iterable[R]]:
        return make_rows(self._view, fleet, self.query)

    def _select(self, fleet: Fleet) -> Steps[Sequence[R]]:
        unfiltered = yield from self._make_rows(fleet)
        rows: list[R] = []
        for matching in matching_slices(self._view, fleet, self.query, unfiltered):
            rows += matching
            yield
        if self._view.order is not None:
            rows = yield from order_in_steps(rows, self._view.order)
        if self.sort.column is not None:
            return (yield from sort_in_steps(rows, sort_key(self.sort.column), is_reversed=self.sort.is_reversed))
        return rows[::-1] if self.sort.is_reversed else rows


def make_rows(view: View[R], fleet: Fleet, query: Query) -> Steps[Iterable[R]]:
    """Return a view's rows, yet to be filtered and sorted. A grouped view's are made of the members that match."""
    if (grouping := view.grouping) is not None and grouping.aggregate is not None:
        members = yield from _read_fields(grouping.members, fleet, member_query(view, query), grouping.fields)
        return (yield from grouping.aggregate(members, selection_for(fleet, query)))
    if view.rows_in_steps is not None:
        return (yield from view.rows_in_steps(selection_for(fleet, query)))
    assert view.rows is not None, "a view that has only a listing cannot be grouped without `read_fields`"
    yield
    rows = view.rows(selection_for(fleet, query))
    return rows if view.has_lazy_rows else list(rows)


def matching_slices(view: View[R], fleet: Fleet, query: Query, rows: Iterable[R]) -> Iterator[list[R]]:
    """Yield the rows that pass a filter, a few at a time."""
    match = compile_filter(view, fleet, query)
    for some in in_slices(rows):
        yield some if match is None else list(apply_mask(some, match(ObjectBlock(some, view.getter))))


def _read_fields(view: View[R], fleet: Fleet, query: Query, fields: Sequence[str]) -> Steps[FieldSlices]:
    if view.read_fields is not None:
        return view.read_fields(view, fleet, query, fields)
    unfiltered = yield from make_rows(view, fleet, query)
    getters = [view.getter(field) for field in fields]
    return (
        list(zip(*(map(getter, rows) for getter in getters), strict=True))
        for rows in matching_slices(view, fleet, query, unfiltered)
    )


def stamp_of(view: View[Any], fleet: Fleet, query: Query, sort: Sort) -> Hashable:
    """Return a value that changes with whatever the view, the query's terms and the sort's column depend on.

    A listing is out of date when this changes. A big table must not be rebuilt for a change that cannot touch it.
    """
    terms = tuple(term for term in query.terms if applies_to(view, fleet, term))
    dependencies = [view.depends_on, *_column_dependencies(view, sort.column)]
    for term in terms:
        tested = view_tested_by(view, fleet, term)
        if term.field is None:
            dependencies += [column.depends_on for column in tested.columns if column.depends_on]
        else:
            dependencies += _column_dependencies(tested, tested.column_for(term.field, is_shared=term.is_shared))
            field = tested.filter_field(term.field)
            if field is not None and field.depends_on is not None and field.needs_dependency(term):
                dependencies.append(field.depends_on)
    return fleet, terms, *(dependency(fleet) for dependency in dependencies)


def _column_dependencies(view: View[Any], column: Column[Any] | None) -> tuple[Dependency, ...]:
    """Return what a column reads beyond its view's dependency: an age or a sum may change while its record does not."""
    if column is not None and column.depends_on is not None:
        return (column.depends_on,)
    # A group's row holds all of its figures.
    if column is None or column.is_recorded or column.unit.is_text or view.grouping is not None:
        return ()
    return JOB_AND_PROCESS_TABLES, WHOLE_SECONDS
