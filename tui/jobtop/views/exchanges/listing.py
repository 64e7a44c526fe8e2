"""Listings of the exchange log, which hold row numbers and catch up instead of starting again."""

from abc import abstractmethod
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterator, Sequence
from heapq import merge
from itertools import chain
from typing import Any

from jobtop.model.boundedlog.chunk import RowUpdater, matching_numbers
from jobtop.model.boundedlog.log import KeptRows
from jobtop.model.boundedlog.masks import Mask, Match, RowBlock
from jobtop.model.exchanges.rows import ExchangeRow
from jobtop.model.fleet import Fleet
from jobtop.model.snapshot import snapshot_of
from jobtop.query.terms import Query
from jobtop.timing.steps import Steps, in_slices
from jobtop.views.base.fields import job_names, only_job_names
from jobtop.views.base.filters import applies_to, compile_filter
from jobtop.views.base.listing import Listing
from jobtop.views.base.sorting import Sort
from jobtop.views.base.view import View
from jobtop.views.exchanges.joined_numbers import JoinedNumbers

FAILED_STATUSES = ("error", "lost")


def match_trouble(rows: RowBlock) -> Mask:
    """Select the exchanges that are slow or failed, which is what `is:trouble` means."""
    return rows.where("slow", bool) | rows.among("status", FAILED_STATUSES)


class ExchangeRows(Sequence[ExchangeRow]):
    """Rows of a snapshot of the exchange log, held as their numbers and unpacked only when read."""

    def __init__(self, kept: KeptRows[ExchangeRow], numbers: Sequence[int], with_age: RowUpdater[ExchangeRow]) -> None:
        self._kept = kept
        self._numbers = numbers
        self._with_age = with_age

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, position: Any) -> Any:
        return self._unpack(self._numbers[position])

    def __iter__(self) -> Iterator[ExchangeRow]:
        return map(self._unpack, self._numbers)

    def _unpack(self, number: int) -> ExchangeRow:
        row = self._kept.get(number)
        assert row is not None, "a listing holds only numbers from its own snapshot of the log"
        return self._with_age(row)


class ExchangeListing(Listing[ExchangeRow]):
    """A listing of the exchange log, in any order."""

    is_packed = True

    def __init__(self, view: View[ExchangeRow], query: Query, sort: Sort) -> None:
        super().__init__(view.key, query, sort)
        self._view = view

    @abstractmethod
    def next_trouble(self, fleet: Fleet, position: int, direction: int) -> int | None:
        """Return the position of the nearest slow or failed row after this one, or with -1 before it."""

    def _stamp_of(self, fleet: Fleet) -> Hashable:
        return fleet, self._query_meaning(fleet), self._view.depends_on(fleet)

    def _query_meaning(self, fleet: Fleet) -> Hashable:
        """Return which terms apply, and the jobs that they name. If that changes, all rows must be tested again."""
        applying = tuple(applies_to(self._view, fleet, term) for term in self.query.terms)
        return applying, tuple(
            (cluster.name, frozenset(job_names(cluster, term.values)))
            for term in self.query.terms
            if term.field == "job"
            for cluster in fleet.clusters.values()
        )


class LogOrderListing(ExchangeListing):
    """The exchange log in its own order, or the reverse. An update reads only the new rows and those that were open."""

    is_incremental = True

    def __init__(self, view: View[ExchangeRow], query: Query, sort: Sort) -> None:
        super().__init__(view, query, sort)
        self._matches: Sequence[int] = ()
        """The numbers of the matching rows. Ascending, whatever the direction."""
        self._kept: KeptRows[ExchangeRow] = KeptRows()
        self._open_numbers: list[int] = []
        self._matched_for: Hashable = None
        """While this stays the same, a closed row that matched still does."""
        self._updated: Sequence[ExchangeRow] = ()

    def updated_rows(self) -> Sequence[ExchangeRow]:
        return self._updated

    def position_of(self, key: Hashable, guess: int) -> int | None:
        """Return the row's position, or if it is gone, the next one's."""
        assert isinstance(key, int)
        if self.sort.is_reversed:
            return len(self._matches) - bisect_right(self._matches, key)
        return bisect_left(self._matches, key)

    def next_trouble(self, fleet: Fleet, position: int, direction: int) -> int | None:
        matches = self._matches
        here = matches[-1 - position] if self.sort.is_reversed else matches[position]
        is_later = (direction > 0) != self.sort.is_reversed
        nearest = None
        for numbers in self._kept.scan(match_trouble, fleet.with_age, here + 1 if is_later else 0):
            if not numbers:
                continue
            if not is_later and numbers[0] >= here:
                break
            end = bisect_right(matches, numbers[-1] if is_later else min(numbers[-1], here - 1))
            listed = set(numbers).intersection(matches[bisect_left(matches, numbers[0]) : end])
            if listed:
                if is_later:
                    return self.position_of(min(listed), position)
                nearest = max(listed)
        return None if nearest is None else self.position_of(nearest, position)

    def rows_for_export(self, fleet: Fleet) -> Sequence[ExchangeRow]:
        """Interleave the sources by age, each in its own order. Arrival does not say which source's row is older."""
        if self.sort.is_reversed or len(fleet.clusters) < 2:
            return self.rows
        by_source: dict[str, list[tuple[float, int]]] = {}
        for row in self.rows:
            by_source.setdefault(row.source, []).append((row.started, row.number))
        return ExchangeRows(self._kept, [number for _, number in merge(*by_source.values())], fleet.with_age)

    def _select(self, fleet: Fleet) -> Steps[Sequence[ExchangeRow]]:
        kept = snapshot_of(fleet.log.rows)
        matched_for = (fleet, fleet.log.revivals, self._query_meaning(fleet))
        match = compile_filter(self._view, fleet, self.query)
        open_numbers = [row.number for cluster in fleet.clusters.values() for row in cluster.exchanges.open.values()]
        if match is None:
            self._matches = JoinedNumbers(kept.scan(match=None, update_row=None))
        else:
            is_continuing = matched_for == self._matched_for
            self._matches = yield from self._find_matches(fleet, kept, match, is_continuing=is_continuing)
        if self._matched_for is not None:
            self.unread_count += max(0, kept.recent.floor - self._kept.next_number)
        self._updated = ExchangeRows(kept, self._updated_numbers(open_numbers), fleet.with_age)
        self._kept, self._open_numbers, self._matched_for = kept, open_numbers, matched_for
        return ExchangeRows(kept, self._matches[::-1] if self.sort.is_reversed else self._matches, fleet.with_age)

    def _find_matches(
        self, fleet: Fleet, kept: KeptRows[ExchangeRow], match: Match, *, is_continuing: bool
    ) -> Steps[Sequence[int]]:
        """Return the numbers of the matching rows. If it is continuing, it tests only those that may have changed."""
        earlier = self._matches if is_continuing and isinstance(self._matches, array) else None
        retested, start = {}, 0
        if earlier is not None:
            retested = yield from self._retest_open_rows(kept, match, fleet.with_age)
            start = self._kept.next_number
        found = array("q")
        for numbers in kept.scan(match, fleet.with_age, start, only_job_names(fleet, self.query)):
            found.extend(numbers)
            yield
        if earlier is None:
            return found
        # Changing the numbers in place saves a big copy. The rows on screen share them, so no yield may follow.
        self._remove_dropped(earlier, kept, match, fleet.with_age)
        _apply_retests(earlier, retested)
        earlier.extend(found)
        return earlier

    def _updated_numbers(self, open_numbers: list[int]) -> Sequence[int]:
        """Return the matches that are new since the last update, or that were open then or are now."""
        matches, first_new = self._matches, self._kept.next_number
        older = sorted(number for number in {*self._open_numbers, *open_numbers} if number < first_new)
        listed = [number for number in older if _holds(matches, number)]
        return JoinedNumbers([listed, matches[bisect_left(matches, first_new) :]])

    def _retest_open_rows(
        self, kept: KeptRows[ExchangeRow], match: Match, with_age: RowUpdater[ExchangeRow]
    ) -> Steps[dict[int, bool]]:
        """Return whether each row that was open last time matches now."""
        results: dict[int, bool] = {}
        for numbers in in_slices(self._open_numbers):
            rows = [row for row in map(kept.get, numbers) if row is not None]
            passing = set(matching_numbers(rows, match, with_age))
            results.update((row.number, row.number in passing) for row in rows)
            yield
        return results

    def _remove_dropped(
        self, matches: "array[int]", kept: KeptRows[ExchangeRow], match: Match, with_age: RowUpdater[ExchangeRow]
    ) -> None:
        """Remove the earlier matches that the log has dropped since."""
        earlier = self._kept
        start, end = bisect_left(matches, earlier.recent.floor), bisect_left(matches, kept.recent.floor)
        if start < end:
            retained = chain.from_iterable(kept.retained.scan(match, with_age, earlier.recent.floor))
            matches[start:end] = array("q", [number for number in retained if number < earlier.next_number])
        del matches[: bisect_left(matches, kept.retained.floor)]


def _holds(ascending: Sequence[int], number: int) -> bool:
    if isinstance(ascending, JoinedNumbers):
        ascending = ascending.part_for(number)
    return bisect_left(ascending, number) < bisect_right(ascending, number)


def _apply_retests(matches: "array[int]", results: dict[int, bool]) -> None:
    for number, passes in results.items():
        position = bisect_left(matches, number)
        is_listed = position < len(matches) and matches[position] == number
        if passes and not is_listed:
            matches.insert(position, number)
        elif is_listed and not passes:
            del matches[position]
