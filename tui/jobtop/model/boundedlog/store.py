"""A run of rows that grows at the back and is dropped from the front."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator, Sequence
from operator import attrgetter
from typing import Any, Generic

from msgspec import Struct

from jobtop.model.boundedlog.chunk import Chunk, RowUpdater, matching_numbers, matching_rows
from jobtop.model.boundedlog.masks import Match
from jobtop.model.boundedlog.packing import HashIndex
from jobtop.model.boundedlog.schema import R, RowSchema
from jobtop.model.snapshot import Mutable

CHUNK_ROWS = 1024
_MAX_INDEX_VALUES = 16
"""With more values to look for than this, a scan does not use the chunks' indexes."""
_NUMBER = attrgetter("number")


class _DrainingChunk(Struct, Generic[R], frozen=True):
    """The chunk that is being dropped, and its notable rows. It goes a few rows at a time, but is read only once."""

    chunk: Chunk[R]
    rows: list[R]


class RowStore(Mutable, Generic[R]):
    """Rows by ascending number: the older ones in packed chunks, and the newest in a plain list."""

    __slots__ = ("_draining", "_packed_count", "chunks", "floor", "tail")
    COPY_DEPTHS = (("chunks", 1), ("tail", 1))

    def __init__(self) -> None:
        self.tail: list[R] = []
        """The newest rows, not packed yet. Most open rows close while they are here."""
        self.floor = 0
        """The lowest number that may be here. Earlier rows are gone, even if their chunk is not."""
        self.chunks: list[Chunk[R]] = []
        self._packed_count = 0
        self._draining: _DrainingChunk[R] | None = None

    def __len__(self) -> int:
        return self._packed_count + len(self.tail)

    def pack(self, schema: RowSchema[R]) -> None:
        """Move whole chunks out of the tail, leaving at least an eighth of a chunk there."""
        while len(self.tail) >= CHUNK_ROWS + CHUNK_ROWS // 8:
            self.chunks.append(Chunk.of(self.tail[:CHUNK_ROWS], schema))
            self._packed_count += CHUNK_ROWS
            del self.tail[:CHUNK_ROWS]

    def get(self, number: int) -> R | None:
        """Return the row with this number, if it is here."""
        if (index := self._tail_index(number)) is not None:
            return self.tail[index]
        index = self._chunk_index(number)
        return None if index is None else self.chunks[index].get(number)

    def amend(self, row: R) -> bool:
        """Replace the row that has this number. Return whether it is still here."""
        if (index := self._tail_index(row.number)) is not None:
            self.tail[index] = row
            return True
        if (index := self._chunk_index(row.number)) is not None and self.chunks[index].has(row.number):
            self.chunks[index] = self.chunks[index].with_row(row)
            return True
        return False

    def pop_oldest(self, count: int, schema: RowSchema[R]) -> list[R]:
        """Remove up to `count` of the oldest rows. Of those, return only the notable ones."""
        if not self.chunks:
            rows = self.tail[:count]
            del self.tail[:count]
            self.floor = rows[-1].number + 1
            return [] if schema.notable is None else list(matching_rows(rows, schema.notable, update_row=None))
        chunk = self.chunks[0]
        start = bisect_left(chunk.numbers, self.floor)
        numbers = chunk.numbers[start : start + count]
        first, self.floor = numbers[0], numbers[-1] + 1
        self._packed_count -= len(numbers)
        if self._draining is None or self._draining.chunk is not chunk:
            self._draining = _DrainingChunk(chunk, chunk.notable_rows())
        notable = self._draining.rows
        if numbers[-1] == chunk.numbers[-1]:
            del self.chunks[0]
            self._draining = None
        return notable[bisect_left(notable, first, key=_NUMBER) : bisect_left(notable, self.floor, key=_NUMBER)]

    def scan(
        self,
        match: Match | None,
        update_row: RowUpdater[R] | None,
        start: int,
        index_values: Collection[str] | None = None,
    ) -> Iterator[Sequence[int]]:
        """Yield the numbers of the matching rows from `start` on, a chunk at a time.

        `index_values` promises that only rows with one of them in the schema's `index_field` match, which lets most
        chunks be skipped.
        """
        start = max(start, self.floor)
        for chunk in self.chunks_from(start, index_values):
            if chunk.numbers[-1] >= start:
                numbers = chunk.numbers if match is None else chunk.matching(match, update_row)
                yield numbers if chunk.numbers[0] >= start else numbers[bisect_left(numbers, start) :]
        rows = self._tail_from(start)
        yield list(map(_NUMBER, rows) if match is None else matching_numbers(rows, match, update_row))

    def read_newest_first(
        self,
        fields: Sequence[str],
        match: Match | None,
        update_row: RowUpdater[R] | None,
        start: int,
        index_values: Collection[str] | None,
    ) -> Iterator[list[tuple[Any, ...]]]:
        """Yield two or more fields of the rows that `scan` finds, newest first, a chunk at a time."""
        start = max(start, self.floor)
        yield list(map(attrgetter(*fields), matching_rows(self._tail_from(start), match, update_row)))[::-1]
        for chunk in reversed(self.chunks_from(start, index_values)):
            yield chunk.matching_fields(fields, match, update_row, start)[::-1]

    def chunks_from(self, start: int, index_values: Collection[str] | None) -> list[Chunk[R]]:
        """Return the chunks that may hold a row from `start` on, with one of `index_values` if those are given."""
        chunks = self.chunks[self._chunk_index(start) or 0 :]
        if index_values is not None and len(index_values) <= _MAX_INDEX_VALUES:
            keys = HashIndex.keys(index_values)
            chunks = [chunk for chunk in chunks if chunk.may_hold(keys)]
        return chunks

    def _tail_from(self, start: int) -> list[R]:
        return self.tail[bisect_left(self.tail, start, key=_NUMBER) :]

    def _tail_index(self, number: int) -> int | None:
        tail = self.tail
        if not tail or number < tail[0].number:
            return None
        # Numbers are consecutive except among retained rows, and this runs for every row that closes.
        index = number - tail[0].number
        if index >= len(tail) or tail[index].number != number:
            index = bisect_left(tail, number, key=_NUMBER)
        return index if index < len(tail) and tail[index].number == number else None

    def _chunk_index(self, number: int) -> int | None:
        index = bisect_right(self.chunks, number, key=lambda chunk: chunk.numbers[0]) - 1
        return index if index >= 0 and number >= self.floor else None
