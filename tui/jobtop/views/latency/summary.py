"""Works out the `latency` view from the log, a chunk at a time."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from math import inf
from struct import pack, unpack

from jobtop.model.fleet import Baseline, Fleet
from jobtop.model.snapshot import snapshot_of
from jobtop.query.terms import EXACTLY, Query, Term, exactly
from jobtop.timing.steps import Steps
from jobtop.views.base.filters import compile_filter, matches_source, only_exchange_jobs
from jobtop.views.base.listing import Listing
from jobtop.views.base.sorting import Sort
from jobtop.views.exchanges.view import EXCHANGES
from jobtop.views.latency.row import LatencyRow
from jobtop.views.latency.view import LATENCY

MAX_NAMES = 2000
OTHER_NAMES = "(other names)"
_RUN_LENGTH = 8192
"""As many durations as can be sorted in one short step."""
_FIELDS = ("source", "name", "started", "elapsed_s", "status", "slow")


def exchange_terms(row: LatencyRow) -> list[Term]:
    """Return the terms that select the exchanges of one row."""
    source, has_name = exactly("source", row.source), Term("name", ("*",))
    if row.listed_names is not None:
        others = Term("name", tuple(name for name in row.listed_names if name is not None), EXACTLY, is_negated=True)
        return [source, others, has_name] if None in row.listed_names else [source, others]
    return [source, replace(has_name, is_negated=True) if row.name is None else exactly("name", row.name)]


class _Tally:
    def __init__(self) -> None:
        self.count = self.ended = self.errors = self.slow = self.open = 0
        self.first, self.last = inf, -inf
        """Ends, not starts: one wait that began days before anyone was watching would thin every rate."""
        self.durations = array("d")
        self.has_other_names = False


class LatencyListing(Listing[LatencyRow]):
    def __init__(self, query: Query, sort: Sort) -> None:
        super().__init__(LATENCY, query, sort)
        self._earlier: tuple[Query, list[LatencyRow]] | None = None
        """The baseline's rows, and the query that chose their exchanges."""

    def _stamp_of(self, fleet: Fleet) -> Hashable:
        log = fleet.log
        clocks = [int(cluster.clock.now) for cluster in fleet.clusters.values() if cluster.exchanges.open]
        aliases = [cluster.jobs.version for cluster in fleet.clusters.values() if self.query.terms]
        return (fleet, log.rows.next_number, log.dropped, log.amendments, *clocks, *aliases)

    def _gather(self, fleet: Fleet) -> Steps[Iterable[LatencyRow]]:
        rows = yield from _summarize(fleet, self.query)
        if fleet.baseline is None:
            return rows
        query = _query_for_baseline(self.query, fleet, fleet.baseline)
        if self._earlier is None or self._earlier[0] != query:
            self._earlier = query, (yield from _summarize(fleet.baseline.fleet, query))
        sources = [name for name in fleet.clusters if matches_source(self.query, name)]
        return _compared(rows, self._earlier[1], fleet.baseline.matching_sources(sources, fleet))


def _query_for_baseline(query: Query, fleet: Fleet, baseline: Baseline) -> Query:
    """Return the query in the baseline's terms: its jobs have other ids, and its sources are paired apart."""
    return Query(
        tuple(
            replace(term, values=baseline.matching_jobs(term.values, fleet)) if term.field == "job" else term
            for term in query.terms
            if term.field != "source"
        )
    )


def _compared(rows: list[LatencyRow], earlier: list[LatencyRow], partners: dict[str, str]) -> list[LatencyRow]:
    """Pair the rows by name, and add one for each name that only the baseline has."""
    compared = [row for row in rows if row.source not in partners or row.is_of_other_names]
    for source, partner in partners.items():
        own = {row.name: row for row in rows if row.source == source and not row.is_of_other_names}
        before = {row.name: row for row in earlier if row.source == partner and not row.is_of_other_names}
        # Past the limit on names, one that has no row may still be among the others.
        is_whole = not any(row.is_of_other_names for row in rows if row.source == source)
        was_whole = not any(row.is_of_other_names for row in earlier if row.source == partner)
        for name, row in own.items():
            if name in before:
                compared.append(row._replace(baseline=before.pop(name), baseline_match="matched"))
            else:
                compared.append(row._replace(baseline_match="new") if was_whole else row)
        if is_whole:
            blank = LatencyRow(source, None, 0, None, None, None, None, None, 0, 0, 0, None, baseline_match="missing")
            compared += [blank._replace(name=name, baseline=row) for name, row in before.items()]
    return compared


def _summarize(fleet: Fleet, query: Query) -> Steps[list[LatencyRow]]:
    tallies = yield from _tally(fleet, query)
    firsts: dict[str, float] = {}
    lasts: dict[str, float] = {}
    for (source, _), tally in tallies.items():
        firsts[source] = min(tally.first, firsts.get(source, inf))
        lasts[source] = max(tally.last, lasts.get(source, -inf))
    rows = []
    for (source, name), tally in tallies.items():
        p50, p95, p99, longest = yield from _percentiles(tally.durations, (50, 95, 99, 100))
        span_s = round(lasts[source] - firsts[source], 6)
        rate = tally.ended / span_s if span_s >= 1 else None
        since = firsts[source] if span_s >= 0 else None
        counts = (tally.errors, tally.slow, tally.open)
        row = LatencyRow(source, name, tally.count, rate, p50, p95, p99, longest, *counts, since)
        if tally.has_other_names:
            row = row._replace(listed_names=tuple(key[1] for key in tallies if key[0] == source and key[1] != name))
        rows.append(row)
    return rows


def _tally(fleet: Fleet, query: Query) -> Steps[dict[tuple[str, str | None], _Tally]]:
    # Of older exchanges the log keeps only the slow and failed, which would distort every figure.
    shelf = snapshot_of(fleet.log.rows.recent)
    match = compile_filter(EXCHANGES, fleet, query)
    tallies: dict[tuple[str, str | None], _Tally] = {}
    for rows in shelf.read_newest_first(_FIELDS, match, fleet.with_age, 0, only_exchange_jobs(fleet, query)):
        for source, name, started, elapsed_s, status, is_slow in rows:
            if (tally := tallies.get((source, name))) is None:
                is_past_limit = len(tallies) >= MAX_NAMES
                key = (source, OTHER_NAMES if is_past_limit else name)
                tally = tallies[key] = tallies.get(key) or _Tally()
                tally.has_other_names = is_past_limit
            tally.count += 1
            tally.slow += is_slow
            if status == "open":
                tally.open += 1
                continue
            tally.errors += status != "ok"
            if elapsed_s is not None:
                tally.durations.append(elapsed_s)
            if status != "lost":
                tally.ended += 1
                if (ended := started + (elapsed_s or 0)) < tally.first:
                    tally.first = ended
                if ended > tally.last:
                    tally.last = ended
        yield
    return tallies


def _percentiles(durations: Sequence[float], percents: Sequence[int]) -> Steps[Sequence[float | None]]:
    """Return them exactly, by nearest rank."""
    runs = []
    for start in range(0, len(durations), _RUN_LENGTH):
        runs.append(array("d", sorted(durations[start : start + _RUN_LENGTH])))
        yield
    found: list[float | None] = []
    for percent in percents:
        found.append(_nth_smallest(runs, -(-len(durations) * percent // 100)) if runs else None)
        yield
    return found


def _nth_smallest(runs: Sequence[Sequence[float]], nth: int) -> float:
    if len(runs) == 1:
        return runs[0][nth - 1]

    # Floats that are not negative sort as their bit patterns do, so bisecting those avoids merging the runs.
    def duration(bits: int) -> float:
        return float(unpack("d", pack("q", bits))[0])

    def count_up_to(bits: int) -> int:
        limit = duration(bits)
        return sum(bisect_right(run, limit) for run in runs)

    return duration(bisect_left(range(unpack("q", pack("d", inf))[0]), nth, key=count_up_to))
