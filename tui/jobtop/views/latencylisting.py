"""Works out the `latency` view from the log, a chunk at a time."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterable, Sequence
from math import inf
from struct import pack, unpack

from jobtop.model.checkpoint import checkpoint
from jobtop.model.fleet import Fleet
from jobtop.views.exchanges import EXCHANGES
from jobtop.views.filters import compile_filter, only_exchange_jobs
from jobtop.views.latency import LATENCY, LatencyRow
from jobtop.views.listing import Listing, Sort, Steps
from jobtop.views.query import Query

MAX_NAMES = 2000
OTHER_NAMES = "(other names)"
_RUN_LENGTH = 8192
"""As many durations as can be sorted in one short step."""
_FIELDS = ("source", "name", "started", "elapsed_s", "status", "slow")


class _Tally:
    def __init__(self) -> None:
        self.count = self.ended = self.errors = self.slow = self.open = 0
        self.first, self.last = inf, -inf
        """Ends, not starts: one wait that began days before anyone was watching would thin every rate."""
        self.durations = array("d")


class LatencyListing(Listing[LatencyRow]):
    def __init__(self, query: Query, sort: Sort) -> None:
        super().__init__(LATENCY, query, sort)

    def _stamp_of(self, fleet: Fleet) -> Hashable:
        log = fleet.log
        clocks = [int(cluster.clock.now) for cluster in fleet.clusters.values() if cluster.exchanges.open]
        aliases = [cluster.jobs.version for cluster in fleet.clusters.values() if self.query.terms]
        return (fleet, log.rows.next_number, log.dropped, log.amendments, *clocks, *aliases)

    def _gather(self, fleet: Fleet) -> Steps[Iterable[LatencyRow]]:
        tallies = yield from self._tally(fleet)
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
            rows.append(LatencyRow(source, name, tally.count, rate, p50, p95, p99, longest, *counts, since))
        return rows

    def _tally(self, fleet: Fleet) -> Steps[dict[tuple[str, str | None], _Tally]]:
        # Of older exchanges the log keeps only the slow and failed, which would distort every figure.
        shelf = checkpoint(fleet.log.rows.recent)
        match = compile_filter(EXCHANGES, fleet, self.query)
        tallies: dict[tuple[str, str | None], _Tally] = {}
        for rows in shelf.read_back(_FIELDS, match, fleet.aged, 0, only_exchange_jobs(fleet, self.query)):
            for source, name, started, elapsed_s, status, is_slow in rows:
                if (tally := tallies.get((source, name))) is None:
                    key = (source, name if len(tallies) < MAX_NAMES else OTHER_NAMES)
                    tally = tallies[key] = tallies.get(key) or _Tally()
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
