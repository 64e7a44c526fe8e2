"""An exchange as the log keeps it: one row, or a packed chunk of them."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from operator import attrgetter
from typing import Any

from msgspec.structs import astuple

from jobtop.model.boundedlog import packing
from jobtop.model.boundedlog.masks import Mask, Match, ObjectBlock, apply_mask, full_mask
from jobtop.model.boundedlog.packing import HashIndex, PackedColumn, pack, rising_integers
from jobtop.model.exchanges.rows import ExchangeRow

RowUpdater = Callable[[ExchangeRow], ExchangeRow]
"""Fills in an open row's `elapsed_s` and `slow`, which depend on its source's clock."""

_COLUMN_KINDS: dict[str, Callable[[Sequence[Any]], PackedColumn]] = {
    "source": packing.repetitive_texts,
    "seq": packing.integers,
    "id": packing.TextColumn,
    "started": packing.floats,
    "name": packing.repetitive_texts,
    "direction": packing.CodedColumn,
    "status": packing.CodedColumn,
    "elapsed_s": packing.floats,
    "slow": packing.CodedColumn,
    "slow_after_s": packing.floats,
    "job": packing.repetitive_texts,
    "process": packing.repetitive_texts,
    "node": packing.repetitive_texts,
    "warning": packing.repetitive_texts,
    "details": packing.TextColumn,
    "missed_before": packing.integers,
}
"""In the order of the row's fields."""


def matching_numbers(rows: Sequence[ExchangeRow], match: Match, aged: RowUpdater) -> Iterator[int]:
    rows = [aged(row) if row.status == "open" else row for row in rows]
    return (row.number for row in apply_mask(rows, match(ObjectBlock(rows, attrgetter))))


@dataclass(frozen=True, slots=True)
class Chunk:
    """Rows packed by column. Never changed, so copies of the log share it."""

    numbers: Sequence[int]
    columns: Mapping[str, PackedColumn]
    job_index: HashIndex
    overrides: Mapping[int, ExchangeRow]
    """Rows that are open, or have changed since packing. They override the columns."""

    @classmethod
    def of(cls, rows: Sequence[ExchangeRow]) -> "Chunk":
        values = dict(zip(ExchangeRow.__struct_fields__, zip(*map(astuple, rows), strict=True), strict=True))
        columns = {name: pack(values[name], kind) for name, kind in _COLUMN_KINDS.items()}
        still_open = {row.number: row for row in apply_mask(rows, columns["status"].among(("open",)))}
        return cls(rising_integers(values["number"]), columns, HashIndex(set(values["job"])), still_open)

    def __len__(self) -> int:
        return len(self.numbers)

    def get(self, number: int) -> ExchangeRow | None:
        if number in self.overrides:
            return self.overrides[number]
        index = bisect_left(self.numbers, number)
        if index == len(self.numbers) or self.numbers[index] != number:
            return None
        return ExchangeRow(number, *[column[index] for column in self.columns.values()])

    def rows(self, numbers: Sequence[int]) -> list[ExchangeRow]:
        return list(filter(None, map(self.get, numbers)))

    def with_row(self, row: ExchangeRow) -> "Chunk":
        chunk = Chunk(self.numbers, self.columns, self.job_index, {**self.overrides, row.number: row})
        # Repacking costs as much as packing, so wait until it frees a good many rows for good.
        if len(chunk.overrides) > len(self) // 32 and all(other.status != "open" for other in chunk.overrides.values()):
            return Chunk.of(chunk.rows(self.numbers))
        return chunk

    def matching(self, match: Match, aged: RowUpdater) -> Sequence[int]:
        mask = match(self)
        if not self.overrides:
            return self.numbers if mask == full_mask(len(self)) else list(apply_mask(self.numbers, mask))
        packed = [number for number in apply_mask(self.numbers, mask) if number not in self.overrides]
        return sorted([*packed, *matching_numbers(list(self.overrides.values()), match, aged)])

    def closed_fields(self, fields: Sequence[str], match: Match | None, start: int) -> list[tuple[Any, ...]]:
        """Return the number and some fields of each matching row from `start` on that is not open, in order."""
        mask = full_mask(len(self)) if match is None else match(self)
        found: list[tuple[Any, ...]] = []
        if mask:
            packed = zip(self.numbers, *(self.columns[field] for field in fields), strict=True)
            found += compress(packed, mask.to_bytes(len(self), "little"))
        if self.overrides:
            loose = [row for row in self.overrides.values() if row.status != "open"]
            passing = loose if match is None else apply_mask(loose, match(ObjectBlock(loose, attrgetter)))
            found = sorted(
                [*(row for row in found if row[0] not in self.overrides), *map(attrgetter("number", *fields), passing)]
            )
        return found[bisect_left(found, (start,)) :]

    def where(self, field: str, test: Callable[[Any], bool]) -> Mask:
        return self.columns[field].where(test)

    def among(self, field: str, values: Collection[str]) -> Mask:
        return self.columns[field].among(values)

    def containing(self, field: str, needle: str) -> Mask:
        return self.columns[field].containing(needle)
