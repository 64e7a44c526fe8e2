"""The `latency` view's rows: the figures of each name's exchanges, computed a slice of the exchange log at a time."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from math import ceil, inf
from struct import pack, unpack
from typing import Literal, NamedTuple

from jobtop.query.terms import Term
from jobtop.timing.steps import Steps
from jobtop.views.base.grouping import Groups, group_terms
from jobtop.views.base.view import FieldSlices, Selection

_GROUPED_BY = ("source", "name")
FIELDS = (*_GROUPED_BY, "started", "elapsed_s", "status", "slow")
"""What `summarize` reads of each exchange."""
_RUN_LENGTH = 8192
"""As many durations as can be sorted in one short step."""


class LatencyRow(NamedTuple):
    """The figures of one source's exchanges of one name. The defaults are those of a name with no exchanges."""

    source: str
    name: str | None
    exchanges: int = 0
    rate_per_s: float | None = None
    p50_s: float | None = None
    p95_s: float | None = None
    p99_s: float | None = None
    max_s: float | None = None
    errors: int = 0
    slow: int = 0
    open: int = 0
    since: float | None = None
    listed_names: tuple[str | None, ...] | None = None
    """Only in the row of the names past the limit: its source's names that have a row of their own."""
    baseline: "LatencyRow | None" = None
    """The baseline's row of this name."""
    baseline_match: Literal["matched", "new", "missing"] | None = None

    @property
    def is_of_other_names(self) -> bool:
        """Whether it counts together all the names past the limit."""
        return self.listed_names is not None


def exchange_terms(row: LatencyRow) -> list[Term]:
    """Return the terms that select the exchanges of one row."""
    return group_terms(_GROUPED_BY, (row.source, row.name), row.listed_names)


class _Tally:
    """The running figures of one group."""

    def __init__(self) -> None:
        self.count = self.ended = self.errors = self.slow = self.open = 0
        self.first_end, self.last_end = inf, -inf
        """Ends, not starts: one wait that began days before anyone was watching would lower every rate."""
        self.durations = array("d")


def summarize(exchanges: FieldSlices, selection: Selection) -> Steps[list[LatencyRow]]:
    """Return a row for each source and name."""
    tallies = yield from _tally(exchanges)
    first_ends: dict[str, float] = {}
    last_ends: dict[str, float] = {}
    for (source, _), tally in tallies.items():
        first_ends[source] = min(tally.first_end, first_ends.get(source, inf))
        last_ends[source] = max(tally.last_end, last_ends.get(source, -inf))
    rows = []
    for (source, name), tally in tallies.items():
        p50, p95, p99, longest = yield from _percentiles(tally.durations, (50, 95, 99, 100))
        span_s = round(last_ends[source] - first_ends[source], 6)
        rows.append(
            LatencyRow(
                source=source,
                name=name,
                exchanges=tally.count,
                rate_per_s=tally.ended / span_s if span_s >= 1 else None,
                p50_s=p50,
                p95_s=p95,
                p99_s=p99,
                max_s=longest,
                errors=tally.errors,
                slow=tally.slow,
                open=tally.open,
                since=first_ends[source] if span_s >= 0 else None,
                listed_names=tallies.listed_beside((source, name)),
            )
        )
    return rows


def _tally(exchanges: FieldSlices) -> Steps[Groups[_Tally]]:
    tallies = Groups(_Tally)
    find, find_overflow = tallies.get, tallies.overflow.get
    for some in exchanges:
        # This runs for every row of the log. Indexing alone would do, but is a third slower for names past the limit.
        for source, name, started, elapsed_s, status, is_slow in some:
            tally = find((source, name)) or find_overflow((source,)) or tallies[source, name]
            tally.count += 1
            if is_slow:
                tally.slow += 1
            if status == "open":
                tally.open += 1
                continue
            if status != "ok":
                tally.errors += 1
            if elapsed_s is not None:
                tally.durations.append(elapsed_s)
            if status != "lost":
                tally.ended += 1
                ended = started + (elapsed_s or 0)
                if ended < tally.first_end:
                    tally.first_end = ended
                if ended > tally.last_end:
                    tally.last_end = ended
        yield
    return tallies


def _percentiles(durations: Sequence[float], percents: Sequence[int]) -> Steps[Sequence[float | None]]:
    """Return exact percentiles, by nearest rank."""
    runs = []
    for start in range(0, len(durations), _RUN_LENGTH):
        runs.append(array("d", sorted(durations[start : start + _RUN_LENGTH])))
        yield
    found: list[float | None] = []
    for percent in percents:
        found.append(_nth_smallest(runs, ceil(len(durations) * percent / 100)) if runs else None)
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

    [bits_of_infinity] = unpack("q", pack("d", inf))
    return duration(bisect_left(range(bits_of_infinity), nth, key=count_up_to))
