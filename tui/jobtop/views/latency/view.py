"""The `latency` view."""

from collections.abc import Iterator, Sequence
from operator import attrgetter

from jobtop.model.fleet import Fleet
from jobtop.text.plurals import pluralize
from jobtop.text.sorting import natural_key
from jobtop.views.base.columns import DETAIL, DURATION, NUMBER, TEXT, TIME, Column, attribute_column
from jobtop.views.base.comparison import change_column, change_percent, comparison_columns, match_column
from jobtop.views.base.view import Grouping, View
from jobtop.views.exchanges.view import EXCHANGES, aging_clocks, log_version, lost_row_notes, no_exchanges
from jobtop.views.latency.listing import LatencyListing
from jobtop.views.latency.summary import FIELDS, LatencyRow, exchange_terms, summarize


def _comparison(column: Column[LatencyRow], *, baseline: int = DETAIL, delta: int = DETAIL) -> list[Column[LatencyRow]]:
    """Return the columns for the baseline's figure and for the difference, with these priorities."""

    def before(row: LatencyRow) -> object:
        return None if row.baseline is None else column.value(row.baseline)

    return comparison_columns(column, before, column.title, baseline_priority=baseline, delta_priority=delta)


def _p95_change_percent(row: LatencyRow) -> float | None:
    return None if row.baseline is None else change_percent(row.p95_s, row.baseline.p95_s)


def _notes(fleet: Fleet, rows: Sequence[LatencyRow]) -> Iterator[str]:
    if fleet.baseline is None:
        return
    log = fleet.baseline.fleet.log
    if not log.rows:
        yield "the baseline has no exchanges to compare with"
    elif rows and not any(row.baseline for row in rows):
        yield "the baseline has no exchanges of these sources, names and filter to compare with"
    elif log.dropped:
        yield f"the baseline's figures are of its newest {pluralize(len(log.rows.recent), 'exchange')}"


_COUNT: Column[LatencyRow] = Column("count", "COUNT", NUMBER, attrgetter("exchanges"), 1)
_RATE = attribute_column("rate_per_s", "RATE/S", NUMBER, 3)
_P50 = attribute_column("p50_s", "P50", DURATION, 1)
_P95 = attribute_column("p95_s", "P95", DURATION, 2)
_P99 = attribute_column("p99_s", "P99", DURATION, 3)
_MAX = attribute_column("max_s", "MAX", DURATION, 1)
_ERRORS = attribute_column("errors", "ERR", NUMBER, 2)
_SLOW = attribute_column("slow", "SLOW", NUMBER, 1)

LATENCY: View[LatencyRow] = View(
    "latency",
    [
        attribute_column("source", "SOURCE", TEXT, 2),
        attribute_column("name", "NAME", TEXT, 1),
        *(_COUNT, _RATE, _P50, _P95, _P99, _MAX, _ERRORS, _SLOW),
        attribute_column("open", "OPEN", NUMBER, 4),
        attribute_column("since", "SINCE", TIME),
        *_comparison(_COUNT, delta=6),
        *_comparison(_RATE),
        *_comparison(_P50, baseline=7, delta=5),
        *_comparison(_P95, baseline=2, delta=4),
        change_column("delta_p95_percent", _p95_change_percent),
        *_comparison(_P99),
        *_comparison(_MAX, delta=7),
        *_comparison(_ERRORS, delta=6),
        *_comparison(_SLOW),
        match_column(attrgetter("baseline_match"), priority=3),
    ],
    key=attrgetter("source", "name"),
    grouping=Grouping(
        EXCHANGES,
        fields=FIELDS,
        aggregate=summarize,
        member_terms=exchange_terms,
        label=lambda row: row.name or "no name",
    ),
    listing=LatencyListing,
    order=lambda row: f"{natural_key(row.source)}\0{natural_key(row.name or '')}\0{row.name}",
    depends_on=lambda fleet: (log_version(fleet), *map(int, aging_clocks(fleet))),
    summary="The exchanges by name, with counts, rates and percentiles",
    keywords="p95 p99 slow",
    why_empty=no_exchanges,
    title="Exchanges by name",
    noun=("name", "names"),
    notes=_notes,
    limit_notes=lost_row_notes,
)
