"""The `latency` view's listing, which sets the baseline's figures beside each name's."""

from collections.abc import Iterable

from jobtop.model.fleet import Baseline, Fleet
from jobtop.protocol.events import replace
from jobtop.query.terms import Query
from jobtop.timing.steps import Steps
from jobtop.views.base.filters import matches_source
from jobtop.views.base.sorting import Sort
from jobtop.views.base.standard_listing import StandardListing, make_rows
from jobtop.views.base.view import View
from jobtop.views.latency.summary import LatencyRow


class LatencyListing(StandardListing[LatencyRow]):
    """Groups the baseline's exchanges too, once for each query, and pairs the rows."""

    def __init__(self, view: View[LatencyRow], query: Query, sort: Sort) -> None:
        super().__init__(view, query, sort)
        self._baseline_rows: list[LatencyRow] = []
        self._baseline_query: Query | None = None
        """The query that selected the exchanges of `_baseline_rows`."""

    def _make_rows(self, fleet: Fleet) -> Steps[Iterable[LatencyRow]]:
        rows = yield from make_rows(self._view, fleet, self.query)
        if fleet.baseline is None:
            return rows
        query = _query_for_baseline(self.query, fleet, fleet.baseline)
        if query != self._baseline_query:
            self._baseline_rows = list((yield from make_rows(self._view, fleet.baseline.fleet, query)))
            self._baseline_query = query
        sources = [name for name in fleet.clusters if matches_source(self.query, name)]
        return _pair_rows(list(rows), self._baseline_rows, fleet.baseline.matching_sources(sources, fleet))


def _query_for_baseline(query: Query, fleet: Fleet, baseline: Baseline) -> Query:
    """Translate a query for the baseline: its jobs have other ids, and its sources are paired separately."""
    return Query(
        tuple(
            replace(term, values=baseline.matching_jobs(term.values, fleet)) if term.field == "job" else term
            for term in query.terms
            if term.field != "source"
        )
    )


def _pair_rows(rows: list[LatencyRow], baseline_rows: list[LatencyRow], sources: dict[str, str]) -> list[LatencyRow]:
    """Pair the rows by name, and add one for each name that only the baseline has.

    `sources` gives the baseline's source for each of ours.
    """
    paired = [row for row in rows if row.source not in sources or row.is_of_other_names]
    for source, baseline_source in sources.items():
        own = {row.name: row for row in rows if row.source == source and not row.is_of_other_names}
        before = {row.name: row for row in baseline_rows if row.source == baseline_source and not row.is_of_other_names}
        # Past the limit on names, one that has no row may still be among the others.
        is_complete = not any(row.is_of_other_names for row in rows if row.source == source)
        was_complete = not any(row.is_of_other_names for row in baseline_rows if row.source == baseline_source)
        for name, row in own.items():
            if name in before:
                paired.append(row._replace(baseline=before.pop(name), baseline_match="matched"))
            else:
                paired.append(row._replace(baseline_match="new") if was_complete else row)
        if is_complete:
            paired += [LatencyRow(source, name, baseline=row, baseline_match="missing") for name, row in before.items()]
    return paired
