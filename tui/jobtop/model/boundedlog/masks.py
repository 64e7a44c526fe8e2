"""Selecting rows a column at a time.

A mask is an integer with one byte for each row, 1 where the row is selected. `&`, `|` and `^` then combine
thousands of rows in one step, which is what lets a filter cross a million rows between two redraws.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import compress
from typing import Any, Protocol, TypeVar

from jobtop.text.matching import fold_case

T = TypeVar("T")
Mask = int


class RowBlock(Protocol):
    """Some rows that can be tested a field at a time. An unknown value passes no test."""

    def __len__(self) -> int: ...

    def where(self, field: str, test: Callable[[Any], bool]) -> Mask:
        """Select the rows whose value passes a test."""

    def among(self, field: str, values: Collection[str]) -> Mask:
        """Select the rows whose value is one of these."""

    def containing(self, field: str, needle: str) -> Mask:
        """Select the rows whose text contains `needle` in any case. `needle` has been through `fold_case`."""


Match = Callable[[RowBlock], Mask]
"""A compiled filter, which selects some rows of a block."""


def mask_of(flags: Iterable[int]) -> Mask:
    """Return the mask that has these flags, one for each row."""
    return int.from_bytes(bytes(flags), "little")


@lru_cache(maxsize=64)
def full_mask(size: int) -> Mask:
    """Return the mask that selects all of `size` rows."""
    return mask_of(b"\1" * size)


def apply_mask(items: Sequence[T], mask: Mask) -> Iterator[T]:
    """Yield the items that a mask selects."""
    return compress(items, mask.to_bytes(len(items), "little")) if mask else iter(())


class ObjectBlock:
    """A `RowBlock` over ordinary objects. `getter` gives the function that reads a field."""

    def __init__(self, rows: Sequence[Any], getter: Callable[[str], Callable[[Any], Any]]) -> None:
        self._rows = rows
        self._getter = getter

    def __len__(self) -> int:
        return len(self._rows)

    def where(self, field: str, test: Callable[[Any], bool]) -> Mask:
        return mask_of([value is not None and test(value) for value in map(self._getter(field), self._rows)])

    def among(self, field: str, values: Collection[str]) -> Mask:
        return mask_of(map(values.__contains__, map(self._getter(field), self._rows)))

    def containing(self, field: str, needle: str) -> Mask:
        return self.where(
            field, lambda value: needle in fold_case(value if isinstance(value, str) else "\0".join(value))
        )
