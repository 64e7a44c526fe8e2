"""A view's matching rows, kept current beside ingest."""

from collections.abc import Hashable, Sequence
from typing import Generic, TypeVar

from jobtop.live.freshness import Freshness
from jobtop.model.fleet import Fleet
from jobtop.query.terms import Query
from jobtop.timing.steps import Steps
from jobtop.views.base.filters import applies_to, is_label_term_of, matches_source, required_scopes
from jobtop.views.base.sorting import Sort
from jobtop.views.base.standard_listing import listing_of
from jobtop.views.base.view import View

R = TypeVar("R")


class LiveListing(Generic[R]):
    """A listing of the live model, which knows whose rows are fresh."""

    def __init__(self, fleet: Fleet, view: View[R], query: Query) -> None:
        self.fleet = fleet
        self.view = view
        self.listing = listing_of(view, query, Sort())
        self.rows: Sequence[R] = ()
        """The rows that the last update may have added or changed: all, unless the listing is incremental."""
        self.fresh_sources: frozenset[str | None] = frozenset()
        """The sources that were fresh throughout the last update, and None if all were."""
        self.interrupted_sources: frozenset[str | None] = frozenset()
        """The sources that have had an outage between the last two updates, and None if any has."""
        self._query = query
        self._source_column = view.find_column("source")
        self._freshness = Freshness(required_scopes(view, query), view.stale_with)

    def source_of(self, row: R) -> str | None:
        """Return the name of a row's source, or None for a row that sums up all of them."""
        return self._source_column.value(row) if self._source_column else None

    def key_of(self, row: R) -> Hashable:
        """Return what identifies a row for as long as jobtop runs."""
        return (self.view.lasting_key or self.view.key)(row)

    def update(self) -> Steps[bool]:
        """Bring the rows and the sets of sources up to date. Return whether any of them may have changed."""
        earlier, fresh = self.fresh_sources, self._find_fresh_sources()
        is_due = not self._awaits_label() and not self.listing.is_current(self.fleet)
        if is_due:
            yield from self.listing.update(self.fleet)
            self.rows = self.listing.updated_rows()
            fresh &= self._find_fresh_sources()
        self.fresh_sources = fresh
        interrupted, self._freshness.interrupted = self._freshness.interrupted, set()
        self.interrupted_sources = frozenset([*interrupted, None] if interrupted else ())
        return is_due or fresh != earlier or bool(interrupted)

    def _find_fresh_sources(self) -> frozenset[str | None]:
        clusters = [cluster for cluster in self.fleet.clusters.values() if matches_source(self._query, cluster.name)]
        fresh = [cluster.name for cluster in clusters if self._freshness.is_fresh(cluster)]
        return frozenset([*fresh, None] if clusters and len(fresh) == len(clusters) else fresh)

    def _awaits_label(self) -> bool:
        """Return whether the filter asks for a label that so far only other views have. It would let every row by."""
        wanted = (term for term in self._query.terms if is_label_term_of(self.view, term) and not term.is_negated)
        return any(not applies_to(self.view, self.fleet, term) for term in wanted)
