"""The `latency` view: the exchanges that match the filter, grouped by name."""

from collections.abc import Iterator, Sequence
from operator import attrgetter

from jobtop.model.fleet import Fleet
from jobtop.text.plurals import pluralize
from jobtop.text.sorting import natural_key
from jobtop.views.base.columns import DETAIL, DURATION, NUMBER, PERCENT, TEXT, TIME, Column, Unit
from jobtop.views.base.comparison import change_percent, comparison_columns, signed_unit
from jobtop.views.base.view import View
from jobtop.views.latency.row import LatencyRow


def _column(field: str, title: str, unit: Unit, priority: int) -> Column[LatencyRow]:
    return Column(field, title, unit, attrgetter(field), priority)


def _compared(column: Column[LatencyRow], baseline_priority: int, delta_priority: int) -> list[Column[LatencyRow]]:
    def before(row: LatencyRow) -> object:
        return None if row.baseline is None else column.value(row.baseline)

    return comparison_columns(
        column, before, column.title, baseline_priority=baseline_priority, delta_priority=delta_priority
    )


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
_RATE = _column("rate_per_s", "RATE/S", NUMBER, 3)
_P50 = _column("p50_s", "P50", DURATION, 1)
_P95 = _column("p95_s", "P95", DURATION, 2)
_P99 = _column("p99_s", "P99", DURATION, 3)
_MAX = _column("max_s", "MAX", DURATION, 1)
_ERRORS = _column("errors", "ERR", NUMBER, 2)
_SLOW = _column("slow", "SLOW", NUMBER, 1)

LATENCY: View[LatencyRow] = View(
    "latency",
    [
        _column("source", "SOURCE", TEXT, 2),
        _column("name", "NAME", TEXT, 1),
        *(_COUNT, _RATE, _P50, _P95, _P99, _MAX, _ERRORS, _SLOW),
        _column("open", "OPEN", NUMBER, 4),
        _column("since", "SINCE", TIME, DETAIL),
        *_compared(_COUNT, DETAIL, 6),
        *_compared(_RATE, DETAIL, DETAIL),
        *_compared(_P50, 7, 5),
        *_compared(_P95, 2, 4),
        Column("delta_p95_percent", "CHANGE", signed_unit(PERCENT), _p95_change_percent, 2, is_derived=True),
        *_compared(_P99, DETAIL, DETAIL),
        *_compared(_MAX, DETAIL, 7),
        *_compared(_ERRORS, DETAIL, 6),
        *_compared(_SLOW, DETAIL, DETAIL),
        Column("baseline_match", "MATCH", TEXT, attrgetter("baseline_match"), 3, is_derived=True),
    ],
    scope=None,
    key=attrgetter("source", "name"),
    order=lambda row: f"{natural_key(row.source)}\0{natural_key(row.name or '')}\0{row.name}",
    notes=_notes,
)
