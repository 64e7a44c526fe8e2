"""The `exchanges` view."""

from operator import attrgetter

from jobtop.model.exchanges.rows import ExchangeRow
from jobtop.text.units import format_age, format_duration
from jobtop.views.base.columns import DURATION, FLAG, SERIAL, TEXT, TIME, Column, Unit
from jobtop.views.base.view import View


def _column(field: str, title: str, unit: Unit, priority: int) -> Column[ExchangeRow]:
    return Column(field, title, unit, attrgetter(field), priority)


def _describe_elapsed(row: ExchangeRow) -> str:
    return (format_age if row.status == "open" else format_duration)(row.elapsed_s or 0)


def _describe_slow(row: ExchangeRow) -> str:
    return "SLOW" if row.slow else ""


EXCHANGES: View[ExchangeRow] = View(
    "exchanges",
    [
        _column("source", "SOURCE", TEXT, 2),
        _column("seq", "SEQ", SERIAL, 7),
        _column("id", "ID", TEXT, 9),
        _column("started", "STARTED", TIME, 1),
        _column("name", "NAME", TEXT, 1),
        _column("direction", "DIR", TEXT, 6),
        _column("status", "STATUS", TEXT, 1),
        Column("elapsed_s", "ELAPSED", DURATION, attrgetter("elapsed_s"), 1, describe=_describe_elapsed),
        Column("slow", "SLOW", FLAG, attrgetter("slow"), 1, describe=_describe_slow),
        _column("job", "JOB", TEXT, 2),
        _column("process", "PROCESS", TEXT, 6),
        _column("node", "NODE", TEXT, 3),
        _column("warning", "WARNING", TEXT, 5),
        _column("details", "DETAILS", TEXT, 4),
    ],
    scope=None,
    key=attrgetter("number"),
)
