"""A chunk: about a thousand rows, packed by column."""

import re
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from operator import attrgetter
from types import GenericAlias
from typing import Any, Generic

from msgspec import msgpack
from msgspec.structs import astuple

from jobtop.model.boundedlog.masks import Mask, Match, ObjectBlock, apply_mask, full_mask
from jobtop.model.boundedlog.packing import HashIndex, PackedColumn, pack, rising_integers
from jobtop.model.boundedlog.schema import R, RowSchema

_REPACK_ONE_IN = 32
"""A chunk is repacked once more than one row in this many has changed, since that costs as much as packing."""
_LOOK_UP_ONE_IN = 16
"""When at most one row in this many is wanted, looking each up is quicker than reading whole columns."""
_FEW_NOTABLE_ONE_IN = 32
"""The notable rows are also kept whole if they are at most one in this many."""

RowUpdater = Callable[[R], R]
"""Fills in the fields of an open row that depend on the time, and returns any other row as it is."""


def matching_rows(rows: Sequence[R], match: Match | None, update_row: RowUpdater[R] | None) -> Iterator[R]:
    """Yield the unpacked rows that match, each brought up to date before it is tested."""
    if update_row is not None:
        rows = list(map(update_row, rows))
    return iter(rows) if match is None else apply_mask(rows, match(ObjectBlock(rows, attrgetter)))


def matching_numbers(rows: Sequence[R], match: Match, update_row: RowUpdater[R] | None) -> Iterator[int]:
    """Yield the numbers of the unpacked rows that match."""
    return (row.number for row in matching_rows(rows, match, update_row))


@dataclass(frozen=True, slots=True)
class Chunk(Generic[R]):
    """Rows packed by column, which can be filtered as a `RowBlock`. It never changes, so snapshots share it."""

    schema: RowSchema[R]
    numbers: Sequence[int]
    columns: Mapping[str, PackedColumn]
    index: HashIndex | None
    """The hashes of the schema's `index_field`, as it was when packed."""
    overrides: dict[int, R]
    """By number, the rows that are open or have changed since packing. They take the place of the packed ones."""
    encoded_notable: bytes | None = None
    """The rows that were notable when packed, if they are few. It saves decompressing the chunk when it is dropped."""

    @classmethod
    def of(cls, rows: Sequence[R], schema: RowSchema[R]) -> "Chunk[R]":
        """Pack rows, given by ascending number."""
        transposed = zip(*map(astuple, rows), strict=True)
        values = dict(zip(schema.row_type.__struct_fields__, transposed, strict=True))
        columns = {field: pack(values[field], packer) for field, packer in schema.packers.items()}
        index = None if schema.index_field is None else HashIndex(set(values[schema.index_field]))
        plain = cls(schema, rising_integers(values["number"]), columns, index, overrides={})
        open_rows = {row.number: row for row in apply_mask(rows, schema.open_mask(plain))}
        notable = [] if schema.notable is None else list(apply_mask(rows, schema.notable(plain)))
        is_few = len(notable) * _FEW_NOTABLE_ONE_IN <= len(rows)
        return replace(plain, overrides=open_rows, encoded_notable=msgpack.encode(notable) if is_few else None)

    def __len__(self) -> int:
        return len(self.numbers)

    def get(self, number: int) -> R | None:
        """Unpack the row with this number, if it is here."""
        if number in self.overrides:
            return self.overrides[number]
        index = bisect_left(self.numbers, number)
        if index == len(self.numbers) or self.numbers[index] != number:
            return None
        return self.schema.row_type(number, *[column[index] for column in self.columns.values()])

    def rows(self, numbers: Sequence[int]) -> list[R]:
        """Unpack some rows, a column at a time. Their numbers must be here, and ascending."""
        if not numbers:
            return []
        indexes = [bisect_left(self.numbers, number) for number in numbers]
        packed = map(self.schema.row_type, numbers, *[column.take(indexes) for column in self.columns.values()])
        return list(map(self.overrides.get, numbers, packed))

    def notable_rows(self) -> list[R]:
        """Unpack the rows that the schema calls notable."""
        if self.schema.notable is None:
            return []
        if self.encoded_notable is None or self.overrides:
            return self.rows(self.matching(self.schema.notable, update_row=None))
        rows: list[R] = msgpack.decode(self.encoded_notable, type=GenericAlias(list, self.schema.row_type))
        return rows

    def has(self, number: int) -> bool:
        """Whether the row with this number is here."""
        index = bisect_left(self.numbers, number)
        return index < len(self.numbers) and self.numbers[index] == number

    def with_row(self, row: R) -> "Chunk[R]":
        """Return a chunk in which this row replaces the one with its number."""
        chunk = Chunk(self.schema, self.numbers, self.columns, self.index, {**self.overrides, row.number: row})
        if len(chunk.overrides) > len(self) // _REPACK_ONE_IN and not self.schema.any_open(chunk.overrides.values()):
            return Chunk.of(chunk.rows(self.numbers), self.schema)
        return chunk

    def may_hold(self, keys: Sequence[str]) -> bool:
        """Whether any row's `index_field` may have a value with one of these `HashIndex.keys`."""
        return bool(self.overrides) or self.index is None or self.index.may_hold(keys)

    def matching(self, match: Match, update_row: RowUpdater[R] | None) -> Sequence[int]:
        """Return the numbers of the rows that match, in order."""
        mask = match(self)
        if not self.overrides:
            return self.numbers if mask == full_mask(len(self)) else list(apply_mask(self.numbers, mask))
        packed = [number for number in apply_mask(self.numbers, mask) if number not in self.overrides]
        return sorted([*packed, *matching_numbers(list(self.overrides.values()), match, update_row)])

    def closed_fields(self, fields: Sequence[str], match: Match | None, start: int) -> list[tuple[Any, ...]]:
        """Return the number and some fields of each matching row from `start` on that is not open, in order."""
        mask = self._mask(match)
        found: list[tuple[Any, ...]] = []
        if mask:
            packed = zip(self.numbers, *(self.columns[field] for field in fields), strict=True)
            found += compress(packed, mask.to_bytes(len(self), "little"))
        if self.overrides:
            changed = matching_rows(self.schema.without_open(self.overrides.values()), match, update_row=None)
            unchanged = (values for values in found if values[0] not in self.overrides)
            found = sorted([*unchanged, *map(attrgetter("number", *fields), changed)])
        return found[bisect_left(found, (start,)) :]

    def matching_fields(
        self, fields: Sequence[str], match: Match | None, update_row: RowUpdater[R] | None, start: int
    ) -> list[tuple[Any, ...]]:
        """Return two or more fields of each matching row from `start` on, in order, without unpacking the others."""
        flags = bytearray(self._mask(match).to_bytes(len(self), "little"))
        skipped = bisect_left(self.numbers, start)
        flags[:skipped] = bytes(skipped)
        fields_of = attrgetter(*fields)
        candidates = [row for row in self.overrides.values() if row.number >= start]
        overriding = {row.number: fields_of(row) for row in matching_rows(candidates, match, update_row)}
        for number in self.overrides:
            flags[bisect_left(self.numbers, number)] = number in overriding
        found = _read_flagged([self.columns[field] for field in fields], flags)
        if overriding:
            # `overriding.get(number, packed_values)` for each row, without a Python loop.
            return list(map(overriding.get, compress(self.numbers, flags), found))
        return found

    def where(self, field: str, test: Callable[[Any], bool]) -> Mask:
        return self.columns[field].where(test)

    def among(self, field: str, values: Collection[str]) -> Mask:
        return self.columns[field].among(values)

    def containing(self, field: str, needle: str) -> Mask:
        return self.columns[field].containing(needle)

    def _mask(self, match: Match | None) -> Mask:
        return full_mask(len(self)) if match is None else match(self)


def _read_flagged(columns: Sequence[PackedColumn], flags: bytearray) -> list[tuple[Any, ...]]:
    """Return the columns' values for each row whose flag is 1."""
    if flags.count(1) * _LOOK_UP_ONE_IN > len(flags):
        return list(zip(*(compress(column, flags) for column in columns), strict=True))
    indexes = [found.start() for found in re.finditer(b"\1", flags)]
    return list(zip(*(column.take(indexes) for column in columns), strict=True)) if indexes else []
