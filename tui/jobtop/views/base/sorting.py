"""Sorting rows by a column."""

from collections.abc import Callable, Iterable
from heapq import merge
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

from jobtop.timing.steps import Steps, in_slices
from jobtop.views.base.columns import Column

R = TypeVar("R")


class Sort(NamedTuple):
    """The order that the user chose for a table."""

    column: Column[Any] | None = None
    """None for the view's own order."""
    is_reversed: bool = False

    def by(self, column: Column[Any] | None) -> "Sort":
        """Choose a column: quantities start with the largest, and choosing the same one again reverses it."""
        if column is not None and column is self.column:
            return Sort(column, is_reversed=not self.is_reversed)
        return Sort(column, is_reversed=column is not None and column.unit.is_quantity)


def sort_key(column: Column[R]) -> Callable[[R], Any]:
    """Return the function that gives a row's sort key in a column, or None for an unknown value."""
    value_of, to_key = column.value, column.unit.sort_key
    if to_key is None:
        return value_of

    def key(row: R) -> Any:
        value = value_of(row)
        return None if value is None else to_key(value)

    return key


def order_in_steps(rows: Iterable[R], key: Callable[[R], str]) -> Steps[list[R]]:
    """Sort stably by a view's own order. Each key is made twice, as keeping them takes more room than the rows."""
    runs: list[list[R]] = []
    for some in in_slices(rows):
        some.sort(key=key)
        # Rows often come nearly in order, and then there is little to merge.
        if runs and key(runs[-1][-1]) <= key(some[0]):
            runs[-1] += some
        else:
            runs.append(some)
        yield
    if len(runs) == 1:
        return runs[0]
    ordered: list[R] = []
    for some in in_slices(merge(*runs, key=key)):
        ordered += some
        yield
    return ordered


def sort_in_steps(rows: Iterable[R], key: Callable[[R], Any], *, is_reversed: bool) -> Steps[list[R]]:
    """Sort stably, with unknown values last in either direction."""
    runs, unknown = [], []
    for some in in_slices(rows):
        keyed = list(zip(map(key, some), some, strict=True))
        unknown += [row for row_key, row in keyed if row_key is None]
        known = sorted((pair for pair in keyed if pair[0] is not None), key=itemgetter(0), reverse=is_reversed)
        # Two lists take a quarter of the memory of the pairs.
        runs.append(zip(list(map(itemgetter(0), known)), list(map(itemgetter(1), known)), strict=True))
        yield
    ordered: list[R] = []
    for pairs in in_slices(merge(*runs, key=itemgetter(0), reverse=is_reversed)):
        ordered += map(itemgetter(1), pairs)
        yield
    return ordered + unknown
