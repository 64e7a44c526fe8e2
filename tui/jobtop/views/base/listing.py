"""A view's rows, filtered and sorted.

Building one may cross a million rows, so it is a generator that yields between short steps. The screen runs the steps
between key presses; an export runs them straight through.
"""

from collections.abc import Hashable, Iterable, Sequence
from functools import partial
from typing import Generic

from jobtop.model.boundedlog.masks import ObjectBlock, apply_mask
from jobtop.model.fleet import Fleet
from jobtop.query.terms import Query
from jobtop.timing.steps import Steps, in_slices
from jobtop.views.base.dependencies import stamp_of
from jobtop.views.base.filters import compile_filter, getter, selection_for
from jobtop.views.base.sorting import R, Sort, sort_in_steps, sort_key
from jobtop.views.base.view import View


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
