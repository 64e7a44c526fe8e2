"""Which of a table's columns are worth their room: not those that are empty, or the same in every row."""

from collections.abc import Callable, Mapping, Sequence
from itertools import repeat
from math import inf
from time import monotonic
from typing import Any, Generic, TypeVar

from jobtop.views.base.columns import Column
from jobtop.views.base.listing import Listing

R = TypeVar("R")
HOLD_S = 60
"""A column stays for this long after it was last needed, so that it does not come and go with the rows."""
_SCANNED_ROWS = 200
"""Each redraw looks for values in the rows in sight, and in this many of the rest."""
_SCAN_REST_S = 15
"""The pause after each scan of the whole table."""


class ColumnChoice(Generic[R]):
    """Remembers when each column last had a value, and when it last had different ones."""

    def __init__(self, has_value: Callable[[Column[R], R], bool]) -> None:
        self.repeats: Mapping[str, Any] = {}
        """By id, the one value of each column that is left out for being the same in every row."""
        self._has_value = has_value
        self._filled_at: dict[str, float] = {}
        self._varied_at: dict[str, float] = {}
        self._is_first_frame = True
        """It looks only at the rows in sight, to be drawn sooner."""
        self._scanned = 0
        self._scan_began_at = self._scan_rests_until = -inf
        self._checked_since = -inf
        """When the last complete scan began. A column that has had no value since then is empty."""

    def choose(self, columns: Sequence[Column[R]], listing: Listing[R], in_sight: Sequence[R]) -> list[Column[R]]:
        """Return the columns that tell something about a listing's rows."""
        now = monotonic()
        self._find_values(columns, listing, in_sight, now)
        oldest = min(self._checked_since, now - HOLD_S)
        filled = [each for each in columns if each.id in self._filled_at and self._filled_at[each.id] >= oldest]
        if len(listing.rows) == 1:
            # One row repeats nothing, and is no reason to bring a column back.
            self.repeats = {key: value for key, value in self.repeats.items() if listing.repeats.get(key) == value}
        else:
            self._varied_at |= {each.id: now for each in filled if each.id not in listing.repeats}
            settled = (each.id for each in filled if self._varied_at.get(each.id, -inf) < now - HOLD_S)
            self.repeats = {key: listing.repeats[key] for key in settled if key in listing.repeats}
        return [column for column in filled if column.id not in self.repeats]

    def _find_values(
        self, columns: Sequence[Column[R]], listing: Listing[R], in_sight: Sequence[R], now: float
    ) -> None:
        # A value that was seen lately need not be looked for again.
        unseen = [each for each in columns if self._filled_at.get(each.id, -inf) < now - HOLD_S / 2]
        if unseen:
            rows = [*in_sight, *self._next_to_scan(listing, now)]
            self._filled_at |= {each.id: now for each in unseen if any(map(self._has_value, repeat(each), rows))}

    def _next_to_scan(self, listing: Listing[R], now: float) -> list[R]:
        """Return the next slice of rows to search for values."""
        # Packed rows are costly to read, and the newest pass through the screen anyway.
        if listing.is_packed or now < self._scan_rests_until:
            return []
        if self._is_first_frame:
            self._is_first_frame = False
            return []
        rows = listing.rows
        start, end = self._scanned, min(len(rows), self._scanned + _SCANNED_ROWS)
        if not start:
            self._scan_began_at = now
        self._scanned = end if end < len(rows) else 0
        if not self._scanned:
            self._checked_since = self._scan_began_at - HOLD_S / 2
            self._scan_rests_until = now + _SCAN_REST_S
        return [rows[position] for position in range(start, end)]
