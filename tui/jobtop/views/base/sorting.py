"""A view's rows, filtered and sorted."""

from collections.abc import Callable, Iterable
from heapq import merge
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

from jobtop.timing.steps import Steps, T, in_slices
from jobtop.views.base.columns import Column

R = TypeVar("R")


class Sort(NamedTuple):
    column: Column[Any] | None = None
    """None for the view's own order."""
    is_reversed: bool = False

    def by(self, column: Column[Any] | None) -> "Sort":
        """Choose a column: quantities start with the largest, and choosing the same one again reverses it."""
        if column is not None and column is self.column:
            return Sort(column, not self.is_reversed)
        return Sort(column, column is not None and column.unit.parse is not None)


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
