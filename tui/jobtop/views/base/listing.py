"""`Listing`: a view's rows under one filter and sort.

Building one may cross a million rows, so it is a generator that yields between short steps. The screen runs the steps
between key presses; an export runs them straight through.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from operator import countOf
from typing import Any, ClassVar, Generic, TypeVar

from jobtop.model.fleet import Fleet
from jobtop.query.terms import Query
from jobtop.timing.steps import Steps, in_slices
from jobtop.views.base.columns import Column
from jobtop.views.base.sorting import Sort

R = TypeVar("R")
_NEARBY_ROWS = 50


class Listing(ABC, Generic[R]):
    """The rows of one view under one query and sort, kept current by `update`. Make one with `listing_of`."""

    is_packed: ClassVar[bool] = False
    """Whether each row must be unpacked to be read, which makes reading many of them slow."""
    is_incremental: ClassVar[bool] = False
    """Whether `updated_rows` leaves out the rows that had ended before the last update, which never change."""

    def __init__(self, key: Callable[[R], Hashable], query: Query, sort: Sort) -> None:
        self.query = query
        self.sort = sort
        self.rows: Sequence[R] = ()
        self.notes: Sequence[str] = ()
        """The view's notes on `rows`."""
        self.total: R | None = None
        """The sum of `rows`, if there are any and the view has one."""
        self.compared_columns: Sequence[Column[R]] = ()
        """The columns that each update checks for being the same in every row. They must be recorded ones."""
        self.repeats: Mapping[str, Any] = {}
        """By id, the one known value of each of those that is."""
        self.unread_count = 0
        """For an incremental listing, how many rows a bound dropped between two updates, before it had tested them."""
        self._key = key
        self._stamp: Hashable = None

    def is_current(self, fleet: Fleet) -> bool:
        """Return whether nothing that the rows depend on has changed since the last update."""
        return self._stamp == self._stamp_of(fleet)

    def update(self, fleet: Fleet) -> Steps[None]:
        """Bring `rows` up to date. They change only in the last step, so stopping half-way is safe."""
        stamp = self._stamp_of(fleet)
        rows = yield from self._select(fleet)
        repeats = yield from _find_repeats(self.compared_columns, rows)
        self.rows, self.repeats = rows, repeats
        self.total = self._total_of_rows()
        self.notes = list(self._notes_on_rows(fleet))
        self._stamp = stamp

    def position_of(self, key: Hashable, guess: int) -> int | None:
        """Return the position of the row with this key, looking near `guess` first."""
        if guess < len(self.rows) and self._key(self.rows[guess]) == key:
            return guess
        nearby = range(max(0, guess - _NEARBY_ROWS), min(len(self.rows), guess + _NEARBY_ROWS))
        for positions in (nearby, range(len(self.rows))):
            for position in positions:
                if self._key(self.rows[position]) == key:
                    return position
        return None

    def updated_rows(self) -> Sequence[R]:
        """Return the rows that the last update may have added or changed."""
        return self.rows

    def rows_for_export(self, fleet: Fleet) -> Sequence[R]:
        """Return the rows in the order for a file, which need not hold still as the screen's must."""
        return self.rows

    @abstractmethod
    def _stamp_of(self, fleet: Fleet) -> Hashable:
        """Return a value that changes whenever the rows would."""

    @abstractmethod
    def _select(self, fleet: Fleet) -> Steps[Sequence[R]]:
        """Return the matching rows, sorted."""

    def _total_of_rows(self) -> R | None:
        return None

    def _notes_on_rows(self, fleet: Fleet) -> Iterable[str]:
        return ()


def _find_repeats(columns: Sequence[Column[R]], rows: Sequence[R]) -> Steps[dict[str, Any]]:
    if not columns or not rows:
        return {}
    same = {column: value for column in columns if (value := column.value(rows[0])) is not None}
    for some in in_slices(rows):
        same = {each: value for each, value in same.items() if countOf(map(each.value, some), value) == len(some)}
        if not same or len(some) == len(rows):
            break
        yield
    return {column.id: value for column, value in same.items()}
