"""The exchange log of all sources: bounded, and last to drop what went wrong."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from jobtop.model.checkpoint import Mutable
from jobtop.model.masks import Match
from jobtop.model.rows import ExchangeRow, RowUpdater
from jobtop.model.shelf import CHUNK_ROWS, RowStore

DEFAULT_KEEP = 250_000
RETAINED_SHARE = 0.9
"""Old notable rows may fill this much of the log. The rest always shows what is happening now."""


class KeptRows(Mutable):
    """The newest rows, all of them, and before those the notable ones."""

    __slots__ = ("next_number", "recent", "retained")

    def __init__(self) -> None:
        self.retained = RowStore()
        self.recent = RowStore()
        self.next_number = 0

    def __len__(self) -> int:
        return len(self.retained) + len(self.recent)

    def __iter__(self) -> Iterator[ExchangeRow]:
        for numbers in self.scan(None, lambda row: row):
            yield from filter(None, map(self.get, numbers))

    def get(self, number: int) -> ExchangeRow | None:
        return self.store_for(number).get(number)

    def store_for(self, number: int) -> RowStore:
        return self.recent if number >= self.recent.floor else self.retained

    def scan(
        self, match: Match | None, aged: RowUpdater, start: int = 0, only_jobs: Collection[str] | None = None
    ) -> Iterator[Sequence[int]]:
        for shelf in (self.retained, self.recent):
            yield from shelf.scan(match, aged, start, only_jobs)


class ExchangeLog(Mutable):
    __slots__ = ("amendments", "keep", "revivals", "rows", "slow_by_job")

    def __init__(self, keep: int = DEFAULT_KEEP) -> None:
        self.keep = keep
        self.rows = KeptRows()
        self.amendments = 0
        self.revivals = 0
        """Counts the times that a row given up as lost turned out to have ended."""
        self.slow_by_job: Counter[tuple[str, str | None]] = Counter()
        """Closed slow rows in the log, by source and job."""

    @property
    def dropped(self) -> int:
        return self.rows.next_number - len(self.rows)

    def append(self, row: ExchangeRow) -> None:
        self.rows.recent.tail.append(row)
        self.rows.next_number += 1
        if row.slow:
            self.slow_by_job[row.source, row.job] += 1

    def amend(self, row: ExchangeRow) -> None:
        """Replace a row that was not closed as slow."""
        self.amendments += 1
        if self.rows.store_for(row.number).amend(row) and row.slow:
            self.slow_by_job[row.source, row.job] += 1

    def trim(self) -> None:
        """Drop what is over the bound, and pack the rest. Called after each batch."""
        rescued, recent = self.rows.retained, self.rows.recent
        # A long run of notable rows is moved over several calls, so that no one call holds up the screen.
        budget = 2 * CHUNK_ROWS
        while (excess := len(self.rows) - self.keep) > 0 and budget > 0:
            overflow = len(rescued) - int(self.keep * RETAINED_SHARE)
            if overflow > 0:
                self._forget(rescued.drop(min(excess, overflow)))
            else:
                moved = recent.drop(min(excess, 1 - overflow))
                rescued.tail += moved
                budget -= len(moved)
        rescued.pack()
        recent.pack()

    def _forget(self, rows: Sequence[ExchangeRow]) -> None:
        for key in [(row.source, row.job) for row in rows if row.slow]:
            self.slow_by_job[key] -= 1
            if not self.slow_by_job[key]:
                del self.slow_by_job[key]
