"""The listing of the exchange log when it is sorted by a column."""

from collections.abc import Hashable, Iterator, Sequence
from functools import cache
from itertools import islice
from operator import attrgetter
from typing import Any

from msgspec import Struct

from jobtop.model.boundedlog.chunk import Chunk, matching_rows
from jobtop.model.boundedlog.masks import Match
from jobtop.model.exchanges.rows import ExchangeRow
from jobtop.model.fleet import Fleet
from jobtop.model.snapshot import snapshot_of
from jobtop.query.terms import Query, label_name
from jobtop.timing.steps import Steps, in_slices
from jobtop.views.base.fields import only_job_names
from jobtop.views.base.filters import compile_filter
from jobtop.views.base.labels import label_reader
from jobtop.views.base.sorting import Sort
from jobtop.views.base.view import View
from jobtop.views.exchanges.listing import FAILED_STATUSES, ExchangeListing, ExchangeRows
from jobtop.views.exchanges.sorted_runs import MergedRuns, SortedRun, sorted_runs

_MOST_READ_AHEAD = 32_768


class _ScatteredRows(ExchangeRows):
    """Rows that are not in the order of the log."""

    def __iter__(self) -> Iterator[ExchangeRow]:
        """Unpack ever more rows at once, in the order of the log. One by one, each would decompress its whole chunk."""
        numbers, count = iter(self._numbers), 1
        while some := list(islice(numbers, count)):
            unpacked = {number: self._unpack(number) for number in sorted(some)}
            yield from map(unpacked.__getitem__, some)
            count = min(2 * count, _MOST_READ_AHEAD)


class _SortedChunk(Struct, frozen=True):
    chunk: Chunk[ExchangeRow]
    """Held so that no other chunk gets its `id`."""
    start: int
    runs: list[SortedRun]
    """Of its closed rows from `start` on."""
    open_rows: list[ExchangeRow]


class SortedLogListing(ExchangeListing):
    """The exchange log sorted by a column. Each chunk is sorted once; an update reads new, changed or open rows."""

    def __init__(self, view: View[ExchangeRow], query: Query, sort: Sort) -> None:
        super().__init__(view, query, sort)
        assert sort.column is not None
        self._column = sort.column
        self._label_name = label_name(sort.column.id)
        self._fields = (sort.column.id if self._label_name is None else "labels", "slow", "status")
        self._merged = MergedRuns((), sort.is_reversed)
        self._sorted: dict[int, _SortedChunk] = {}
        """By the chunk's `id`. Snapshots of the log share their chunks, so a pause or a step back reuses these."""
        self._sorted_for: Hashable = None

    def position_of(self, key: Hashable, guess: int) -> int | None:
        assert isinstance(key, int)
        return self._merged.position_of(key)

    def next_trouble(self, fleet: Fleet, position: int, direction: int) -> int | None:
        return self._merged.next_marked(position, direction)

    def _select(self, fleet: Fleet) -> Steps[Sequence[ExchangeRow]]:
        kept, match = snapshot_of(fleet.log.rows), compile_filter(self._view, fleet, self.query)
        only_jobs, meaning = only_job_names(fleet, self.query), self._query_meaning(fleet)
        stores = [(store, store.chunks_from(store.floor, only_jobs)) for store in kept.stores]
        reusable = {id(chunk) for _, chunks in stores for chunk in chunks} if meaning == self._sorted_for else ()
        self._sorted = {key: each for key, each in self._sorted.items() if key in reusable}
        self._sorted_for = meaning
        runs: list[SortedRun] = []
        changing: list[ExchangeRow] = []
        for store, chunks in stores:
            for chunk in chunks:
                start = max(store.floor, chunk.numbers[0])
                cached = self._sorted.get(id(chunk))
                if cached is None or cached.start != start:
                    cached = self._sorted[id(chunk)] = self._sort_chunk(chunk, start, match)
                    yield
                runs += cached.runs
                changing += cached.open_rows
            changing += store.tail
        for some in in_slices(changing):
            passing = matching_rows(some, match, fleet.with_age)
            runs += self._runs_of(list(map(attrgetter("number", *self._fields), passing)))
            yield
        self._merged = MergedRuns(runs, self.sort.is_reversed)
        return _ScatteredRows(kept, self._merged, fleet.with_age)

    def _sort_chunk(self, chunk: Chunk[ExchangeRow], start: int, match: Match | None) -> _SortedChunk:
        open_rows = [row for number, row in sorted(chunk.overrides.items()) if row.status == "open" and number >= start]
        return _SortedChunk(chunk, start, self._runs_of(chunk.closed_fields(self._fields, match, start)), open_rows)

    def _runs_of(self, rows: list[tuple[Any, ...]]) -> list[SortedRun]:
        """Sort some rows, each given as its number and `_fields`, and mark the slow and failed."""
        to_key = self._column.unit.sort_key
        if self._label_name is not None:
            read = label_reader(self._label_name)
            rows = [(number, read(labels), *rest) for number, labels, *rest in rows]
        if to_key is not None and self._column.id != "labels":
            to_key = cache(to_key)  # Most text repeats, and this lets equal values share one key.
        keyed = [
            (number, value if to_key is None or value is None else to_key(value), is_slow or status in FAILED_STATUSES)
            for number, value, is_slow, status in rows
        ]
        return sorted_runs(keyed, self.sort.is_reversed)
