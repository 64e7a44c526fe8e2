"""The exchange log of all sources: bounded, and last to drop what went wrong."""

from collections import Counter
from collections.abc import Sequence

from jobtop.model.boundedlog.log import KeptRows
from jobtop.model.boundedlog.store import CHUNK_ROWS
from jobtop.model.exchanges.rows import ExchangeRow
from jobtop.model.snapshot import Mutable

DEFAULT_KEEP = 250_000
RETAINED_SHARE = 0.9
"""Old notable rows may fill this much of the log. The rest always shows what is happening now."""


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
