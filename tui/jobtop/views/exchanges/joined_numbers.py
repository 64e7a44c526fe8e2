"""Many row numbers without an array of them all."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain
from operator import itemgetter
from typing import Any


class JoinedNumbers(Sequence[int]):
    """Some sequences of numbers, read as one. Those of the log's chunks are mostly ranges, which take no memory."""

    def __init__(self, parts: Iterable[Sequence[int]]) -> None:
        self._parts = list(filter(None, parts))
        self._starts = [0, *accumulate(map(len, self._parts))]
        """The position of each part, and then of the end."""

    def __len__(self) -> int:
        return self._starts[-1]

    def __iter__(self) -> Iterator[int]:
        return chain.from_iterable(self._parts)

    def part_for(self, number: int) -> Sequence[int]:
        """Return the only part that may hold a number, if all are ascending. It is quicker to search than the whole."""
        index = bisect_right(self._parts, number, key=itemgetter(0))
        return self._parts[index - 1] if index else ()

    def __getitem__(self, position: Any) -> Any:
        """Return a number, or a slice whose step is 1 or -1."""
        # Indexing a range handles a negative position, and raises IndexError, as a list would.
        wanted = range(len(self))[position]
        if isinstance(wanted, int):
            index = bisect_right(self._starts, wanted) - 1
            return self._parts[index][wanted - self._starts[index]]
        if not wanted:
            return ()
        start, stop = min(wanted[0], wanted[-1]), max(wanted[0], wanted[-1]) + 1
        indexes = range(bisect_right(self._starts, start) - 1, bisect_left(self._starts, stop))
        parts = [self._parts[each][max(0, start - self._starts[each]) : stop - self._starts[each]] for each in indexes]
        return JoinedNumbers(parts if wanted.step > 0 else [part[::-1] for part in reversed(parts)])
