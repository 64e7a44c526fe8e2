"""One sorted sequence that is kept as many short sorted runs, and merged only where it is read.

A change to some rows then costs only the sorting of their run, however long the whole sequence is.
"""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from heapq import merge
from itertools import accumulate, islice, repeat
from operator import itemgetter
from typing import Any

Item = tuple[int, Any, int]
"""What the sequence is ordered by: a run's group, then a row's key, then its signed number."""
_PAGE_ROWS = 128
_DIRECTLY_SORTED = 1024


class SortedRun:
    """Some rows' numbers in the order of their keys. Rows with equal keys keep the order of their numbers.

    Bisection needs ascending keys. So a descending run is stored ascending, with negated numbers, and read backwards.
    """

    __slots__ = ("_first", "_last", "group", "keys", "marks", "signed_numbers")

    def __init__(self, rows: Sequence[tuple[int, Any, bool]], is_reversed: bool) -> None:
        """Sort rows given as number, key and mark, by ascending number. The keys are all known, or all None."""
        sign = -1 if is_reversed else 1
        self._first, self._last = rows[0][0], rows[-1][0]
        is_known = rows[0][1] is not None
        self.group = 0 if is_known else sign
        """Puts unknown keys last in either direction."""
        ordered = sorted(rows[::sign], key=itemgetter(1)) if is_known else rows[::sign]
        numbers, keys, marks = zip(*ordered, strict=True)
        self.keys: Sequence[Any] = bytes(len(keys))  # Unknown keys are all 0.
        if is_known:
            self.keys = keys if isinstance(keys[0], str) else array("d", keys)
        self.signed_numbers = array("q", [-number for number in numbers] if is_reversed else numbers)
        self.marks = bytes(marks)

    def __len__(self) -> int:
        return len(self.keys)

    def item(self, index: int) -> Item:
        return self.group, self.keys[index], self.signed_numbers[index]

    def items(self, start: int, end: int, step: int = 1) -> Iterator[Item]:
        return zip(repeat(self.group), self.keys[start:end][::step], self.signed_numbers[start:end][::step])

    def count_before(self, item: Item) -> int:
        """Return how many of the run's items sort before this one."""
        group, key, number = item
        if group != self.group:
            return len(self.keys) if self.group < group else 0
        start = bisect_left(self.keys, key)
        return bisect_left(self.signed_numbers, number, start, bisect_right(self.keys, key, start))

    def find(self, signed_number: int) -> Item | None:
        if self._first <= abs(signed_number) <= self._last and signed_number in self.signed_numbers:
            return self.item(self.signed_numbers.index(signed_number))
        return None


def sorted_runs(rows: Sequence[tuple[int, Any, bool]], is_reversed: bool) -> list[SortedRun]:
    """Sort a few thousand rows at most: one run for the known keys, and one for the unknown."""
    groups = [row for row in rows if row[1] is not None], [row for row in rows if row[1] is None]
    return [SortedRun(group, is_reversed) for group in groups if group]


_RunSlice = tuple[SortedRun, int, int]
"""A run, and the start and end of a slice of it."""


class MergedRuns(Sequence[int]):
    """The row numbers of all the runs, in order."""

    def __init__(self, runs: Iterable[SortedRun], is_reversed: bool) -> None:
        self._slices = [(run, 0, len(run)) for run in runs]
        self._sign = -1 if is_reversed else 1
        self._size = _size_of(self._slices)
        self._page = lru_cache(maxsize=8)(partial(_page, self._slices))

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, position: Any) -> Any:
        # Indexing a range handles a negative position, and raises IndexError, as a list would.
        ascending_position = range(self._size)[:: self._sign][position]
        page, index = divmod(ascending_position, _PAGE_ROWS)
        return abs(self._page(page)[index][2])

    def __iter__(self) -> Iterator[int]:
        runs = [run.items(start, end, self._sign) for run, start, end in self._slices]
        return (abs(number) for _, _, number in merge(*runs, reverse=self._sign < 0))

    def position_of(self, number: int) -> int | None:
        """Return the position of the row with this number, if it is here."""
        item = self._find(number)
        return None if item is None else self._position(item)

    def next_marked(self, position: int, direction: int) -> int | None:
        """Return the position of the nearest marked row after this one, or with -1 before it."""
        item = self._find(self[position])
        assert item is not None
        is_ascending = direction == self._sign
        nearest = []
        for run, _, _ in self._slices:
            if is_ascending:
                index = run.marks.find(1, run.count_before((*item[:2], item[2] + 1)))
            else:
                index = run.marks.rfind(1, 0, run.count_before(item))
            if index >= 0:
                nearest.append(run.item(index))
        return self._position(min(nearest) if is_ascending else max(nearest)) if nearest else None

    def _find(self, number: int) -> Item | None:
        for run, _, _ in self._slices:
            item = run.find(self._sign * number)
            if item is not None:
                return item
        return None

    def _position(self, item: Item) -> int:
        before = sum(run.count_before(item) for run, _, _ in self._slices)
        return before if self._sign > 0 else self._size - 1 - before


def _size_of(slices: Iterable[_RunSlice]) -> int:
    return sum([end - start for _, start, end in slices])


def _page(slices: list[_RunSlice], page: int) -> list[Item]:
    """Return one page of the ascending order. Near either end, a plain merge is the quickest way."""
    size = _size_of(slices)
    first, stop = page * _PAGE_ROWS, min(size, (page + 1) * _PAGE_ROWS)
    if stop <= _DIRECTLY_SORTED:
        return list(islice(merge(*(run.items(0, stop) for run, _, _ in slices)), first, stop))
    if (from_end := size - first) <= _DIRECTLY_SORTED:
        ends = (run.items(max(0, end - from_end), end, -1) for run, _, end in slices)
        return list(islice(merge(*ends, reverse=True), size - stop, from_end))[::-1]
    return _select(slices, first, stop)


def _select(slices: list[_RunSlice], first: int, stop: int) -> list[Item]:
    """Return what `sorted(all items)[first:stop]` would, by quickselect across the runs."""
    if _size_of(slices) <= _DIRECTLY_SORTED:
        return sorted(item for run, start, end in slices for item in run.items(start, end))[first:stop]
    # The weighted median of the middles has at least a quarter of the items on each side.
    middles = sorted([(run.item((start + end) // 2), end - start) for run, start, end in slices], key=itemgetter(0))
    weights = list(accumulate(map(itemgetter(1), middles)))
    pivot = middles[bisect_left(weights, weights[-1] / 2)][0]
    cuts = [(run, start, run.count_before(pivot), end) for run, start, end in slices]
    below = [(run, start, cut) for run, start, cut, _ in cuts if start < cut]
    count = _size_of(below)
    found = _select(below, first, stop) if first < count else []
    if stop > count:
        above = [(run, cut, end) for run, _, cut, end in cuts if cut < end]
        found += _select(above, max(0, first - count), stop - count)
    return found
