"""Finds the rows that have appeared or changed, for `export --follow`."""

from collections.abc import Hashable, Sequence
from typing import Any

from jobtop.live.listing import LiveListing
from jobtop.timing.steps import Steps
from jobtop.views.base.columns import AGE, Column


class ChangedRows:
    """Remembers a hash of each listed row as it was last given out, and nothing of a row that has left the listing."""

    def __init__(self, live: LiveListing[Any], columns: Sequence[Column[Any]]) -> None:
        self._live = live
        self._compared = _compared_columns(live.view.columns, columns)
        self._known: dict[Hashable, tuple[str | None, int]] = {}
        """Each row's source and hash."""
        self._next_known: dict[Hashable, tuple[str | None, int]] = {}

    def begin(self) -> None:
        """Start on the rows of a new update. Those of a source that is not fresh may be missing only for now."""
        fresh, is_incremental = self._live.fresh_sources, self._live.listing.is_incremental
        self._known = self._next_known
        kept = () if is_incremental else self._known.items()
        self._next_known = {key: known for key, known in kept if known[0] not in fresh}

    def among(self, rows: Sequence[Any]) -> Steps[list[Any]]:
        """Return those of some of the update's rows that are new or have changed."""
        live, changed = self._live, []
        for row in rows:
            source = live.source_of(row)
            # An incremental listing will not give a row again once its source is fresh.
            if source in live.fresh_sources or live.listing.is_incremental:
                key = live.key_of(row)
                self._next_known[key] = source, hash(repr([column.value(row) for column in self._compared]))
                if self._next_known[key] != self._known.get(key):
                    changed.append(row)
        yield
        return changed


def _compared_columns(all_columns: Sequence[Column[Any]], shown: Sequence[Column[Any]]) -> list[Column[Any]]:
    """Return the columns to compare. One that the clock moves is replaced by the recorded ones that it is made of."""
    steady = [column for column in shown if not _follows_clock(column)]
    if len(steady) == len(shown):
        return steady
    return steady + [
        each for each in all_columns if each.is_recorded and not _follows_clock(each) and each not in steady
    ]


def _follows_clock(column: Column[Any]) -> bool:
    return column.grows_with_time or column.unit is AGE
