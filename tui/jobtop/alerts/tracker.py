"""Decides when an alert fires for a row: once, after it has matched for long enough, and only on fresh data."""

from collections.abc import Hashable
from typing import Any, NamedTuple

from jobtop.live.listing import LiveListing
from jobtop.timing.steps import Steps, in_slices

HISTORY_AFTER_S = 300
"""How long before a source was first read a row must have ended not to fire, as yesterday's failed jobs do not."""


class _Waiting(NamedTuple):
    """A row that matches, and has yet to fire."""

    row: Any
    source: str | None
    since: float | None
    """When it began to match, or None while its source is not fresh."""


class AlertTracker:
    """Remembers which of a listing's rows have fired, and for how long the others have matched.

    While a source is not fresh its rows neither fire nor clear, so that a reconnection changes nothing.
    """

    def __init__(self, live: LiveListing[Any], for_s: float) -> None:
        self._live = live
        self._for_s = for_s
        self._waiting: dict[Hashable, _Waiting] = {}
        self._fired: dict[Hashable, str | None] = {}
        """The source of each row that has fired, and has not cleared since."""
        self._first_read_at: dict[str | None, float] = {}
        """When each source was first read, on its own clock."""

    def check(self, now: float) -> Steps[list[Any]]:
        """Return the rows for which the alert fires now. `now` is on any one monotonic clock."""
        if (yield from self._live.update()):
            yield from self._track_rows(now)
        due = []
        for some in in_slices(list(self._waiting.items())):
            for key, (row, source, since) in some:
                if since is not None and now - since >= self._for_s:
                    del self._waiting[key]
                    self._fired[key] = source
                    due.append(row)
            yield
        return due

    def _track_rows(self, now: float) -> Steps[None]:
        live, fresh = self._live, self._fresh_sources()
        fired = {key: source for key, source in self._fired.items() if source not in fresh}
        waiting: dict[Hashable, _Waiting] = {}

        def keep_waiting(key: Hashable, row: Any, source: str | None) -> None:
            earlier = None if source in live.interrupted_sources else self._waiting.get(key)
            since = earlier.since if earlier else None
            if source not in fresh:
                waiting[key] = _Waiting(row, source, None)
            elif not self._is_history(row, source):
                waiting[key] = _Waiting(row, source, now if since is None else since)

        if live.listing.is_incremental:
            # Such a listing gives a row that has ended only once.
            for key, (row, source, _) in self._waiting.items():
                if live.view.ended_at(row) is not None:
                    keep_waiting(key, row, source)
        for rows in in_slices(live.rows):
            for row in rows:
                key, source = live.key_of(row), live.source_of(row)
                if key in self._fired:
                    fired[key] = source
                elif not self._is_from_file(source):
                    keep_waiting(key, row, source)
            yield
        self._fired, self._waiting = fired, waiting

    def _fresh_sources(self) -> frozenset[str | None]:
        fresh = self._live.fresh_sources
        for name, cluster in self._live.fleet.clusters.items():
            if name in fresh and cluster.has_data(None):
                self._first_read_at.setdefault(name, cluster.clock.now)
        return fresh

    def _is_history(self, row: Any, source: str | None) -> bool:
        ended_at = self._live.view.ended_at(row)
        return ended_at is not None and ended_at < self._first_read_at.get(source, 0) - HISTORY_AFTER_S

    def _is_from_file(self, source: str | None) -> bool:
        clusters = self._live.fleet.clusters
        return any(each.is_from_file for each in clusters.values()) if source is None else clusters[source].is_from_file
