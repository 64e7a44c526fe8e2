"""The listing of the exchange log, which holds row numbers and catches up instead of starting again."""

from array import array
from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import chain
from typing import Any, TypeVar

from jobtop.model.checkpoint import checkpoint
from jobtop.model.fleet import Fleet
from jobtop.model.log import KeptRows
from jobtop.model.masks import Match
from jobtop.model.rows import Ager, ExchangeRow, matching_numbers
from jobtop.views.exchanges import EXCHANGES
from jobtop.views.filters import compile_filter, exchange_job_ids, only_exchange_jobs
from jobtop.views.findings.listing import FindingsListing
from jobtop.views.latencylisting import LatencyListing
from jobtop.views.listing import Listing, Sort, Steps, in_parts, sort_in_steps, sort_key
from jobtop.views.query import Query
from jobtop.views.view import View

R = TypeVar("R")


class LogRows(Sequence[ExchangeRow]):
    """Rows that are unpacked only when asked for."""

    def __init__(self, kept: KeptRows, numbers: Sequence[int], aged: Ager) -> None:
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


class LogListing(Listing[ExchangeRow]):
    rows: LogRows

    def __init__(self, query: Query, sort: Sort) -> None:
        super().__init__(EXCHANGES, query, sort)
        self.rows = LogRows(KeptRows(), (), lambda row: row)
        self._matches = array("q")
        """Ascending, whatever the sort."""
        self._kept = KeptRows()
        self._open_numbers: list[int] = []
        self._meaning: Hashable = None

    def position_of(self, key: Hashable, guess: int) -> int | None:
        """Return the row's position. In log order, a row that is gone gives way to the next."""
        assert isinstance(key, int)
        numbers = self.rows.numbers
        if self.sort == Sort():
            return bisect_left(numbers, key)
        return numbers.index(key) if key in numbers else None

    def _stamp_of(self, fleet: Fleet) -> Hashable:
        log = fleet.log
        clocks = [cluster.clock.now for cluster in fleet.clusters.values() if cluster.exchanges.open]
        return (self._meaning_in(fleet), log.rows.next_number, log.dropped, log.amendments, *clocks)

    def _meaning_in(self, fleet: Fleet) -> Hashable:
        """Return what, if it changes, may change the verdict on rows already judged."""
        job_ids = [
            frozenset(exchange_job_ids(cluster, term.values))
            for term in self.query.terms
            if term.field == "job"
            for cluster in fleet.clusters.values()
        ]
        return (fleet, fleet.log.revivals, *job_ids)

    def _select(self, fleet: Fleet) -> Steps[Sequence[ExchangeRow]]:
        kept, meaning = checkpoint(fleet.log.rows), self._meaning_in(fleet)
        match = compile_filter(EXCHANGES, fleet, self.query)
        open_numbers = [row.number for cluster in fleet.clusters.values() for row in cluster.exchanges.open.values()]
        is_continuing = meaning == self._meaning
        verdicts = (yield from self._judge_again(kept, match, fleet.aged)) if is_continuing else {}
        found = array("q")
        for numbers in kept.scan(
            match, fleet.aged, self._kept.next_number if is_continuing else 0, only_exchange_jobs(fleet, self.query)
        ):
            found.extend(numbers)
            yield
        # Changing the numbers in place saves a big copy. Rows on show share them only if unsorted: no yield follows.
        if is_continuing:
            self._revise(kept, match, fleet.aged, verdicts)
            self._matches.extend(found)
        else:
            self._matches = found
        self._kept, self._open_numbers, self._meaning = kept, open_numbers, meaning
        rows = LogRows(kept, self._matches, fleet.aged)
        if self.sort.column is not None:
            key = sort_key(self.sort.column)
            ordered = yield from sort_in_steps(rows.numbers, lambda n: key(rows.row(n)), self.sort.is_reversed)
            rows.numbers = array("q", ordered)
        elif self.sort.is_reversed:
            rows.numbers = self._matches[::-1]
        return rows

    def _judge_again(self, kept: KeptRows, match: Match | None, aged: Ager) -> Steps[dict[int, bool]]:
        """Return whether each row that was open last time matches now."""
        verdicts: dict[int, bool] = {}
        if match is not None:
            for numbers in in_parts(self._open_numbers):
                rows = list(filter(None, map(kept.get, numbers)))
                passing = set(matching_numbers(rows, match, aged))
                verdicts.update((row.number, row.number in passing) for row in rows)
                yield
        return verdicts

    def _revise(self, kept: KeptRows, match: Match | None, aged: Ager, verdicts: dict[int, bool]) -> None:
        """Take out of the earlier matches what has been dropped since, and apply the new verdicts."""
        matches = self._matches
        start, end = (bisect_left(matches, rows.recent.floor) for rows in (self._kept, kept))
        if start < end:
            rescued = chain.from_iterable(kept.rescued.scan(match, aged, self._kept.recent.floor))
            matches[start:end] = array("q", [number for number in rescued if number < self._kept.next_number])
        del matches[: bisect_left(matches, kept.rescued.floor)]
        for number, passes in verdicts.items():
            position = bisect_left(matches, number)
            is_listed = position < len(matches) and matches[position] == number
            if is_listed != passes:
                matches[position : position + is_listed] = array("q", [number] * passes)


_OWN_LISTINGS: dict[str, Callable[[Query, Sort], Listing[Any]]] = {
    "exchanges": LogListing,
    "findings": FindingsListing,
    "latency": LatencyListing,
}


def listing_of(view: View[R], query: Query, sort: Sort) -> Listing[R]:
    return _OWN_LISTINGS[view.name](query, sort) if view.rows is None else Listing(view, query, sort)
