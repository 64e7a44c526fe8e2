"""The `latency` view: the exchanges that match the filter, grouped by name."""

from operator import attrgetter
from typing import NamedTuple

from jobtop.views.columns import DETAIL, DURATION, NUMBER, TEXT, TIME, Column, Unit
from jobtop.views.text import natural
from jobtop.views.view import View


class LatencyRow(NamedTuple):
    source: str
    name: str | None
    exchanges: int
    rate_per_s: float | None
    p50_s: float | None
    p95_s: float | None
    p99_s: float | None
    max_s: float | None
    errors: int
    slow: int
    open: int
    since: float | None


def _column(field: str, title: str, unit: Unit, priority: int) -> Column[LatencyRow]:
    return Column(field, title, unit, attrgetter(field), priority)


LATENCY: View[LatencyRow] = View(
    "latency",
    [
        _column("source", "SOURCE", TEXT, 2),
        _column("name", "NAME", TEXT, 1),
        Column("count", "COUNT", NUMBER, attrgetter("exchanges"), 1),
        _column("rate_per_s", "RATE/S", NUMBER, 3),
        _column("p50_s", "P50", DURATION, 1),
        _column("p95_s", "P95", DURATION, 2),
        _column("p99_s", "P99", DURATION, 3),
        _column("max_s", "MAX", DURATION, 1),
        _column("errors", "ERR", NUMBER, 2),
        _column("slow", "SLOW", NUMBER, 1),
        _column("open", "OPEN", NUMBER, 4),
        _column("since", "SINCE", TIME, DETAIL),
    ],
    scope=None,
    key=attrgetter("source", "name"),
    order=lambda row: f"{natural(row.source)}\0{natural(row.name or '')}\0{row.name}",
)
