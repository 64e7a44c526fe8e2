"""The bounded log: it keeps a fixed number of rows, and drops notable ones last.

Each log's schema says which rows are notable: for exchanges, the slow, failed, lost and open ones. New rows go to the
`recent` store. As the oldest leave it, the notable ones move to the `retained` store, and the others are dropped.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Generic

from jobtop.model.boundedlog.chunk import RowUpdater
from jobtop.model.boundedlog.masks import Match
from jobtop.model.boundedlog.schema import R, RowSchema
from jobtop.model.boundedlog.store import CHUNK_ROWS, RowStore
from jobtop.model.snapshot import Mutable

RETAINED_SHARE = 0.9
"""The share of a log that old notable rows may fill. The rest always shows what is happening now."""


class KeptRows(Mutable, Generic[R]):
    """The rows that a log holds: all of the newest, and before those only the notable ones."""

    __slots__ = ("next_number", "recent", "retained")

    def __init__(self) -> None:
        self.retained: RowStore[R] = RowStore()
        """Notable rows that would otherwise have been dropped."""
        self.recent: RowStore[R] = RowStore()
        self.next_number = 0

    def __len__(self) -> int:
        return len(self.retained) + len(self.recent)

    def __iter__(self) -> Iterator[R]:
        for numbers in self.scan(match=None, update_row=None):
            yield from filter(None, map(self.get, numbers))

    @property
    def stores(self) -> tuple[RowStore[R], RowStore[R]]:
        """Both stores, the older first."""
        return self.retained, self.recent

    def get(self, number: int) -> R | None:
        """Return the row with this number, unless it has been dropped."""
        return self.store_for(number).get(number)

    def store_for(self, number: int) -> RowStore[R]:
        """Return the store that holds this row, if either does."""
        return self.recent if number >= self.recent.floor else self.retained

    def scan(
        self,
        match: Match | None,
        update_row: RowUpdater[R] | None,
        start: int = 0,
        index_values: Collection[str] | None = None,
    ) -> Iterator[Sequence[int]]:
        """Yield the numbers of the matching rows in order, as `RowStore.scan` does."""
        for store in self.stores:
            yield from store.scan(match, update_row, start, index_values)


class BoundedLog(Mutable, Generic[R]):
    """Numbered rows of one type, of which `trim` leaves at most `keep`.

    List a log in `ClusterRegistry.logs`. It is then trimmed after each batch, and counted in the history's budget.
    """

    __slots__ = ("amendments", "keep", "rows", "schema")

    def __init__(self, schema: RowSchema[R], keep: int) -> None:
        self.schema = schema
        self.keep = keep
        self.rows: KeptRows[R] = KeptRows()
        self.amendments = 0
        """Counts the calls of `amend`, so that a reader can tell when rows have changed."""

    @property
    def dropped(self) -> int:
        """How many rows have been dropped to stay within `keep`."""
        return self.rows.next_number - len(self.rows)

    def append(self, row: R) -> None:
        """Add a row, whose number must be `rows.next_number`."""
        self.rows.recent.tail.append(row)
        self.rows.next_number += 1

    def amend(self, row: R) -> bool:
        """Replace the row that has this number. Return whether it is still here."""
        self.amendments += 1
        return self.rows.store_for(row.number).amend(row)

    def trim(self) -> None:
        """Drop what is over the bound, and pack the rest."""
        retained, recent = self.rows.stores
        max_retained = int(self.keep * RETAINED_SHARE)
        # A long run of notable rows is moved over several calls, so that no one call holds up the screen.
        budget = 2 * CHUNK_ROWS
        while (excess := len(self.rows) - self.keep) > 0 and budget > 0:
            room = max_retained - len(retained)
            if room < 0:
                self._on_notable_dropped(retained.pop_oldest(min(excess, -room), self.schema))
            else:
                # One more than there is room for, so that a full `retained` drops its oldest row for a newer one.
                moved = recent.pop_oldest(min(excess, room + 1), self.schema)
                retained.tail += moved
                budget -= len(moved)
        retained.pack(self.schema)
        recent.pack(self.schema)

    def _on_notable_dropped(self, rows: Sequence[R]) -> None:
        """Called with notable rows as they leave the log, for a subclass that counts them."""
