"""A view's rows, filtered and sorted.

Building one may cross a million rows, so it is a generator that yields between short steps. The screen runs the steps
between key presses; an export runs them straight through.
"""

from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Sequence
from functools import partial
from heapq import merge
from itertools import islice
from operator import itemgetter
from typing import Any, Generic, NamedTuple, TypeVar

from jobtop.model.fleet import Fleet
from jobtop.model.masks import ObjectBlock, apply_mask
from jobtop.views.columns import Column
from jobtop.views.filters import applies_to, compile_filter, getter, selection_for
from jobtop.views.query import NO_TASKS, Query, column_for
from jobtop.views.view import View

R = TypeVar("R")
T = TypeVar("T")
Steps = Generator[None, None, T]
STEP_ROWS = 1024


class Sort(NamedTuple):
    column: Column[Any] | None = None
    """None for the view's own order."""
    is_reversed: bool = False

    def by(self, column: Column[Any] | None) -> "Sort":
        """Choose a column: quantities start with the largest, and choosing the same one again reverses it."""
        if column is not None and column is self.column:
            return Sort(column, not self.is_reversed)
        return Sort(column, column is not None and column.unit.parse is not None)


class Listing(Generic[R]):
    """The rows of one view under one query and sort, kept current by `update`."""

    def __init__(self, view: View[R], query: Query, sort: Sort) -> None:
        self.view = view
        self.query = query
        self.sort = sort
        self.rows: Sequence[R] = ()
        self.notes: Sequence[str] = ()
        """The view's notes on `rows`."""
        self._stamp: Hashable = None

    def is_current(self, fleet: Fleet) -> bool:
        return self._stamp == self._stamp_of(fleet)

    def update(self, fleet: Fleet) -> Steps[None]:
        """Bring `rows` up to date. They change only in the last step, so giving up half-way is safe."""
        stamp = self._stamp_of(fleet)
        self.rows = yield from self._select(fleet)
        self.notes = list(self.view.notes(fleet, self.rows))
        self._stamp = stamp

    def position_of(self, key: Hashable, guess: int) -> int | None:
        if guess < len(self.rows) and self.view.key(self.rows[guess]) == key:
            return guess
        nearby = range(max(0, guess - 50), min(len(self.rows), guess + 50))
        for positions in (nearby, range(len(self.rows))):
            for position in positions:
                if self.view.key(self.rows[position]) == key:
                    return position
        return None

    def _stamp_of(self, fleet: Fleet) -> Hashable:
        return stamp_of(self.view, fleet, self.query, self.sort)

    def _gather(self, fleet: Fleet) -> Steps[Iterable[R]]:
        """Return the rows, to be filtered and sorted. Those that take long to work out are made in steps."""
        assert self.view.rows is not None
        yield
        return self.view.rows(selection_for(fleet, self.query))

    def _select(self, fleet: Fleet) -> Steps[Sequence[R]]:
        match = compile_filter(self.view, fleet, self.query)
        rows: list[R] = []
        for part in in_slices((yield from self._gather(fleet))):
            rows += part if match is None else apply_mask(part, match(ObjectBlock(part, partial(getter, self.view))))
            yield
        if self.view.order is not None:
            rows = yield from sort_in_steps(rows, self.view.order, False)
        if self.sort.column is not None:
            return (yield from sort_in_steps(rows, sort_key(self.sort.column), self.sort.is_reversed))
        return rows[::-1] if self.sort.is_reversed else rows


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


def run_steps(steps: Steps[T]) -> T:
    while True:
        try:
            next(steps)
        except StopIteration as end:
            result: T = end.value
            return result


def in_slices(items: Iterable[T]) -> Iterator[list[T]]:
    remaining = iter(items)
    while part := list(islice(remaining, STEP_ROWS)):
        yield part


def sort_key(column: Column[R]) -> Callable[[R], Any]:
    value, to_key = column.value, column.unit.sort_key
    return value if to_key is None else lambda row: None if (raw := value(row)) is None else to_key(raw)


def sort_in_steps(rows: Iterable[T], key: Callable[[T], Any], is_reversed: bool) -> Steps[list[T]]:
    """Sort stably, with unknown values last in either direction."""
    runs, unknown = [], []
    for part in in_slices(rows):
        keyed = list(zip(map(key, part), part, strict=True))
        unknown += [row for row_key, row in keyed if row_key is None]
        runs.append(sorted((pair for pair in keyed if pair[0] is not None), key=itemgetter(0), reverse=is_reversed))
        yield
    ordered: list[T] = []
    for pairs in in_slices(merge(*runs, key=itemgetter(0), reverse=is_reversed)):
        ordered += map(itemgetter(1), pairs)
        yield
    return ordered + unknown
