"""A run of exchange rows that grows at the back and is dropped from the front."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import compress
from operator import attrgetter
from typing import Any

from jobtop.model.boundedlog.chunk import Chunk, RowUpdater, matching_numbers
from jobtop.model.boundedlog.masks import Mask, Match, ObjectBlock, RowBlock, apply_mask, full_mask
from jobtop.model.boundedlog.packing import HashIndex, PackedColumn
from jobtop.model.exchanges.rows import ExchangeRow
from jobtop.model.snapshot import Mutable

CHUNK_ROWS = 1024
_MOST_LOOK_UPS = 16
_NUMBER = attrgetter("number")


def notable(block: RowBlock) -> Mask:
    """Select the rows that are slow, failed, lost or still open."""
    return block.where("slow", bool) | (full_mask(len(block)) ^ block.among("status", ("ok",)))


def _picked(columns: Sequence[PackedColumn], flags: bytearray) -> list[tuple[Any, ...]]:
    if flags.count(1) * 16 > len(flags):
        return list(zip(*(compress(column, flags) for column in columns), strict=True))
    indexes = [found.start() for found in re.finditer(b"\1", flags)]
    return list(zip(*(map(column.__getitem__, indexes) for column in columns), strict=True))


class RowStore(Mutable):
    __slots__ = ("_packed_count", "chunks", "floor", "tail")

    def __init__(self) -> None:
        self.tail: list[ExchangeRow] = []
        """The newest rows, not packed yet. Most exchanges close while they are here."""
        self.floor = 0
        """Rows numbered below this are gone, even if their chunk is not."""
        self.chunks: list[Chunk] = []
        self._packed_count = 0

    def __len__(self) -> int:
        return self._packed_count + len(self.tail)

    def pack(self) -> None:
        while len(self.tail) >= CHUNK_ROWS + CHUNK_ROWS // 8:
            self.chunks.append(Chunk.of(self.tail[:CHUNK_ROWS]))
            self._packed_count += CHUNK_ROWS
            del self.tail[:CHUNK_ROWS]

    def get(self, number: int) -> ExchangeRow | None:
        if (index := self._tail_index(number)) is not None:
            return self.tail[index]
        index = self._chunk_index(number)
        return None if index is None else self.chunks[index].get(number)

    def amend(self, row: ExchangeRow) -> bool:
        """Replace the row that has this number. Return whether it is still here."""
        if (index := self._tail_index(row.number)) is not None:
            self.tail[index] = row
            return True
        if (index := self._chunk_index(row.number)) is not None and self.chunks[index].get(row.number):
            self.chunks[index] = self.chunks[index].with_row(row)
            return True
        return False

    def drop(self, count: int) -> list[ExchangeRow]:
        """Drop up to `count` of the oldest rows, and return the notable ones among them."""
        if not self.chunks:
            rows = self.tail[:count]
            del self.tail[:count]
            self.floor = rows[-1].number + 1
            return [row for row in rows if row.is_notable]
        chunk = self.chunks[0]
        start = bisect_left(chunk.numbers, self.floor)
        numbers = chunk.numbers[start : start + count]
        first, self.floor = numbers[0], numbers[-1] + 1
        self._packed_count -= len(numbers)
        if numbers[-1] == chunk.numbers[-1]:
            del self.chunks[0]
        return chunk.rows([n for n in chunk.matching(notable, lambda row: row) if first <= n < self.floor])

    def scan(
        self, match: Match | None, aged: RowUpdater, start: int, only_jobs: Collection[str] | None = None
    ) -> Iterator[Sequence[int]]:
        """Yield the numbers of the matching rows from `start` on, a chunk at a time.

        `only_jobs` promises that no other job's rows match, which lets most chunks be passed over.
        """
        start = max(start, self.floor)
        for chunk in self.chunks_from(start, only_jobs):
            if chunk.numbers[-1] >= start:
                numbers = chunk.numbers if match is None else chunk.matching(match, aged)
                yield numbers if chunk.numbers[0] >= start else numbers[bisect_left(numbers, start) :]
        rows = self.tail[bisect_left(self.tail, start, key=_NUMBER) :]
        yield list(map(_NUMBER, rows) if match is None else matching_numbers(rows, match, aged))

    def read_newest_first(
        self,
        fields: Sequence[str],
        match: Match | None,
        aged: RowUpdater,
        start: int,
        only_jobs: Collection[str] | None,
    ) -> Iterator[list[tuple[Any, ...]]]:
        """Yield two or more fields of the rows that `scan` finds, newest first, without unpacking the rest."""
        start = max(start, self.floor)
        fields_of = attrgetter(*fields)

        def passing(rows: Sequence[ExchangeRow]) -> Iterable[ExchangeRow]:
            rows = [aged(row) for row in rows if row.number >= start]
            return rows if match is None else apply_mask(rows, match(ObjectBlock(rows, attrgetter)))

        yield list(map(fields_of, passing(self.tail)))[::-1]
        for chunk in reversed(self.chunks_from(start, only_jobs)):
            flags = bytearray((full_mask(len(chunk)) if match is None else match(chunk)).to_bytes(len(chunk), "little"))
            passed_over = bisect_left(chunk.numbers, start)
            flags[:passed_over] = bytes(passed_over)
            loose = {row.number: fields_of(row) for row in passing(list(chunk.overrides.values()))}
            for number in chunk.overrides:
                flags[bisect_left(chunk.numbers, number)] = number in loose
            found = _picked([chunk.columns[field] for field in fields], flags)
            if loose:
                found = list(map(loose.get, compress(chunk.numbers, flags), found))
            yield found[::-1]

    def chunks_from(self, start: int, only_jobs: Collection[str] | None) -> list[Chunk]:
        """Return the chunks that may hold a row from `start` on, of one of `only_jobs` if that is given."""
        chunks = self.chunks[self._chunk_index(start) or 0 :]
        if only_jobs is not None and len(only_jobs) <= _MOST_LOOK_UPS:
            keys = HashIndex.keys(only_jobs)
            chunks = [chunk for chunk in chunks if chunk.overrides or chunk.job_index.may_hold(keys)]
        return chunks

    def _tail_index(self, number: int) -> int | None:
        index = bisect_left(self.tail, number, key=_NUMBER)
        return index if index < len(self.tail) and self.tail[index].number == number else None

    def _chunk_index(self, number: int) -> int | None:
        index = bisect_right(self.chunks, number, key=lambda chunk: chunk.numbers[0]) - 1
        return index if index >= 0 and number >= self.floor else None
