"""Selecting rows a column at a time.

A mask is an integer with one byte for each row, 1 where the row is selected. `&`, `|` and `^` then combine
thousands of rows in one step, which is what lets a filter cross a million rows between two frames.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import compress
from typing import Any, Protocol, TypeVar

from jobtop.text.matching import fold_case

T = TypeVar("T")
Mask = int


class RowBlock(Protocol):
    """Some rows that can be tested by field. An unknown value passes no test."""

    def __len__(self) -> int: ...

    def where(self, field: str, test: Callable[[Any], bool]) -> Mask: ...

    def among(self, field: str, values: Collection[str]) -> Mask: ...

    def containing(self, field: str, needle: str) -> Mask:
        """Select the rows whose folded text holds `needle`, which is folded already."""


Match = Callable[[RowBlock], Mask]


def mask_of(flags: Iterable[int]) -> Mask:
    return int.from_bytes(bytes(flags), "little")


@lru_cache(maxsize=64)
def full_mask(size: int) -> Mask:
    return mask_of(b"\1" * size)


def apply_mask(items: Sequence[T], mask: Mask) -> Iterator[T]:
    return compress(items, mask.to_bytes(len(items), "little")) if mask else iter(())


class ObjectBlock:
    """A `RowBlock` over ordinary objects."""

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
