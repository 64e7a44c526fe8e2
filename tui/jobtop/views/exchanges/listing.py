"""The listings of the exchange log, which hold row numbers and catch up instead of starting again."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterator, Sequence
from functools import cache
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

from jobtop.model.boundedlog.chunk import Chunk, RowUpdater, matching_numbers
from jobtop.model.boundedlog.log import KeptRows
from jobtop.model.boundedlog.masks import Match, ObjectBlock, apply_mask
from jobtop.model.exchanges.rows import ExchangeRow
from jobtop.model.fleet import Fleet
from jobtop.model.snapshot import snapshot_of
from jobtop.query.terms import TROUBLE, Query
from jobtop.timing.steps import Steps, in_slices
from jobtop.views.base.filters import FAILED_STATUSES, compile_filter, exchange_job_ids, only_exchange_jobs
from jobtop.views.base.listing import Listing
from jobtop.views.base.sorting import Sort
from jobtop.views.exchanges.runs import MergedRuns, SortedRun, sorted_runs
from jobtop.views.exchanges.view import EXCHANGES


class ExchangeRows(Sequence[ExchangeRow]):
    """Rows that are unpacked only when asked for."""

    def __init__(self, kept: KeptRows, numbers: Sequence[int], aged: RowUpdater) -> None:
        self.kept = kept
        self.numbers = numbers
        self._aged = aged

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, position: Any) -> Any:
        return self.row(self.numbers[position])

    def __iter__(self) -> Iterator[ExchangeRow]:
        return map(self.row, self.numbers)

    def row(self, number: int) -> ExchangeRow:
        row = self.kept.get(number)
        assert row is not None, "a listing holds only numbers from its own copy of the log"
        return self._aged(row)


class ExchangeListing(Listing[ExchangeRow]):
    """What the listings in log order and in any other have in common."""

    rows: ExchangeRows

    def __init__(self, query: Query, sort: Sort) -> None:
        super().__init__(EXCHANGES, query, sort)
        self.rows = ExchangeRows(KeptRows(), (), lambda row: row)

    def next_trouble(self, fleet: Fleet, position: int, direction: int) -> int | None:
        """Return the position of the nearest slow or failed row after this one, or with -1 before it."""
        raise NotImplementedError

    def _stamp_of(self, fleet: Fleet) -> Hashable:
        log = fleet.log
        clocks = [cluster.clock.now for cluster in fleet.clusters.values() if cluster.exchanges.open]
        return (fleet, self._jobs_meant(fleet), log.rows.next_number, log.dropped, log.amendments, *clocks)

    def _jobs_meant(self, fleet: Fleet) -> Hashable:
        """Return the jobs that the query names. A change to them may change the verdict on rows already judged."""
        return tuple(
            (cluster.name, frozenset(exchange_job_ids(cluster, term.values)))
            for term in self.query.terms
            if term.field == "job"
            for cluster in fleet.clusters.values()
        )


class LogOrderListing(ExchangeListing):
    """The log in its own order, or the reverse. An update reads only the new rows and those that were open."""

    def __init__(self, query: Query, sort: Sort) -> None:
        super().__init__(query, sort)
        self._matches = array("q")
        """Ascending, whatever the direction."""
        self._kept = KeptRows()
        self._open_numbers: list[int] = []
        self._meaning: Hashable = None

    def position_of(self, key: Hashable, guess: int) -> int | None:
        """Return the row's position. A row that is gone gives way to the next."""
        assert isinstance(key, int)
        if self.sort.is_reversed:
            return len(self._matches) - bisect_right(self._matches, key)
        return bisect_left(self._matches, key)

    def next_trouble(self, fleet: Fleet, position: int, direction: int) -> int | None:
        here, matches = self.rows.numbers[position], self._matches
        is_later = (direction > 0) != self.sort.is_reversed
        nearest = None
        is_trouble = compile_filter(EXCHANGES, fleet, Query((TROUBLE,)))
        for numbers in filter(None, self._kept.scan(is_trouble, fleet.with_age, here + 1 if is_later else 0)):
            if not is_later and numbers[0] >= here:
                break
            end = bisect_right(matches, numbers[-1] if is_later else min(numbers[-1], here - 1))
            if listed := set(numbers).intersection(matches[bisect_left(matches, numbers[0]) : end]):
                if is_later:
                    return self.position_of(min(listed), position)
                nearest = max(listed)
        return None if nearest is None else self.position_of(nearest, position)

    def _select(self, fleet: Fleet) -> Steps[Sequence[ExchangeRow]]:
        kept, meaning = snapshot_of(fleet.log.rows), (fleet, fleet.log.revivals, self._jobs_meant(fleet))
        match = compile_filter(EXCHANGES, fleet, self.query)
        open_numbers = [row.number for cluster in fleet.clusters.values() for row in cluster.exchanges.open.values()]
        is_continuing = meaning == self._meaning
        verdicts = (yield from self._judge_again(kept, match, fleet.with_age)) if is_continuing else {}
        found = array("q")
        for numbers in kept.scan(
            match, fleet.with_age, self._kept.next_number if is_continuing else 0, only_exchange_jobs(fleet, self.query)
        ):
            found.extend(numbers)
            yield
        # Changing the numbers in place saves a big copy. The rows on show share them, so no yield may follow.
        if is_continuing:
            self._revise(kept, match, fleet.with_age, verdicts)
            self._matches.extend(found)
        else:
            self._matches = found
        self._kept, self._open_numbers, self._meaning = kept, open_numbers, meaning
        return ExchangeRows(kept, self._matches[::-1] if self.sort.is_reversed else self._matches, fleet.with_age)

    def _judge_again(self, kept: KeptRows, match: Match | None, aged: RowUpdater) -> Steps[dict[int, bool]]:
        """Return whether each row that was open last time matches now."""
        verdicts: dict[int, bool] = {}
        if match is not None:
            for numbers in in_slices(self._open_numbers):
                rows = list(filter(None, map(kept.get, numbers)))
                passing = set(matching_numbers(rows, match, aged))
                verdicts.update((row.number, row.number in passing) for row in rows)
                yield
        return verdicts

    def _revise(self, kept: KeptRows, match: Match | None, aged: RowUpdater, verdicts: dict[int, bool]) -> None:
        """Take out of the earlier matches what has been dropped since, and apply the new verdicts."""
        matches = self._matches
        start, end = (bisect_left(matches, rows.recent.floor) for rows in (self._kept, kept))
        if start < end:
            rescued = chain.from_iterable(kept.retained.scan(match, aged, self._kept.recent.floor))
            matches[start:end] = array("q", [number for number in rescued if number < self._kept.next_number])
        del matches[: bisect_left(matches, kept.retained.floor)]
        for number, passes in verdicts.items():
            position = bisect_left(matches, number)
            is_listed = position < len(matches) and matches[position] == number
            if is_listed != passes:
                matches[position : position + is_listed] = array("q", [number] * passes)


class _SortedChunk(NamedTuple):
    chunk: Chunk
    """Held so that its `id` stays its own."""
    start: int
    runs: list[SortedRun]
    """Of its closed rows from `start` on."""
    open_rows: list[ExchangeRow]


class SortedLogListing(ExchangeListing):
    """The log sorted by a column. Each chunk is sorted once, so an update reads only what is new, changed or open."""

    def __init__(self, query: Query, sort: Sort) -> None:
        super().__init__(query, sort)
        assert sort.column is not None
        self._column = sort.column
        self._fields = (sort.column.id, "slow", "status")
        self._merged = MergedRuns((), sort.is_reversed)
        self._sorted: dict[int, _SortedChunk] = {}
        """By the chunk's `id`. Copies of the log share their chunks, so a pause or a step back reuses these."""
        self._sorted_for: Hashable = None

    def position_of(self, key: Hashable, guess: int) -> int | None:
        assert isinstance(key, int)
        return self._merged.position_of(key)

    def next_trouble(self, fleet: Fleet, position: int, direction: int) -> int | None:
        return self._merged.next_marked(position, direction)

    def _select(self, fleet: Fleet) -> Steps[Sequence[ExchangeRow]]:
        kept, match = snapshot_of(fleet.log.rows), compile_filter(EXCHANGES, fleet, self.query)
        only_jobs, jobs_meant = only_exchange_jobs(fleet, self.query), self._jobs_meant(fleet)
        shelves = [(shelf, shelf.chunks_from(shelf.floor, only_jobs)) for shelf in (kept.retained, kept.recent)]
        reusable = {id(chunk) for _, chunks in shelves for chunk in chunks} if jobs_meant == self._sorted_for else ()
        self._sorted = {key: each for key, each in self._sorted.items() if key in reusable}
        self._sorted_for = jobs_meant
        runs: list[SortedRun] = []
        changing: list[ExchangeRow] = []
        for shelf, chunks in shelves:
            for chunk in chunks:
                start = max(shelf.floor, chunk.numbers[0])
                if (known := self._sorted.get(id(chunk))) is None or known.start != start:
                    known = self._sorted[id(chunk)] = self._sort_chunk(chunk, start, match)
                    yield
                runs += known.runs
                changing += known.open_rows
            changing += shelf.tail
        for part in in_slices(changing):
            rows = list(map(fleet.with_age, part))
            passing = rows if match is None else apply_mask(rows, match(ObjectBlock(rows, attrgetter)))
            runs += self._runs_of(list(map(attrgetter("number", *self._fields), passing)))
            yield
        self._merged = MergedRuns(runs, self.sort.is_reversed)
        return ExchangeRows(kept, self._merged, fleet.with_age)

    def _sort_chunk(self, chunk: Chunk, start: int, match: Match | None) -> _SortedChunk:
        open_rows = [row for number, row in sorted(chunk.overrides.items()) if row.status == "open" and number >= start]
        return _SortedChunk(chunk, start, self._runs_of(chunk.closed_fields(self._fields, match, start)), open_rows)

    def _runs_of(self, rows: list[tuple[Any, ...]]) -> list[SortedRun]:
        # Most text repeats, and the cache lets equal values share one key.
        to_key = self._column.unit.sort_key and cache(self._column.unit.sort_key)
        keyed = [
            (number, value if to_key is None or value is None else to_key(value), is_slow or status in FAILED_STATUSES)
            for number, value, is_slow, status in rows
        ]
        return sorted_runs(keyed, self.sort.is_reversed)
