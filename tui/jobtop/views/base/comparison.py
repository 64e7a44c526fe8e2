"""The columns that set a figure beside the baseline's."""

from collections.abc import Callable
from typing import Any

from jobtop.protocol.events import replace
from jobtop.views.base.columns import METRICS, PERCENT, TEXT, Column, Unit

NOTABLE_CHANGE_PERCENT = 10
_Metrics = dict[str, float | None]


def change_percent(now: float | None, before: float | None) -> float | None:
    """Return by how many percent a figure exceeds the baseline's, if both are known and that is not zero."""
    change = _difference(now, before)
    return None if change is None or not before else 100 * change / before


def comparison_columns(
    column: Column[Any], before: Callable[[Any], Any], title: str, *, baseline_priority: int, delta_priority: int
) -> list[Column[Any]]:
    """Return two columns: the baseline's figure, which `before` reads from a row, and the difference from it."""
    subtract: Callable[[Any, Any], object] = _metric_differences if column.unit is METRICS else _difference
    change_unit = METRICS if column.unit is METRICS else _signed_unit(column.unit)

    def change(row: object) -> object:
        return subtract(column.value(row), before(row))

    return [
        _column(f"baseline_{column.id}", f"BASE {title}", column.unit, before, baseline_priority),
        _column(f"delta_{column.id}", f"{title} +/-", change_unit, change, delta_priority),
    ]


def change_column(column_id: str, percent: Callable[[Any], float | None]) -> Column[Any]:
    """Return the column for the change in a view's main figure, as a percentage."""
    return _column(column_id, "CHANGE", _signed_unit(PERCENT), percent, 2)


def match_column(match: Callable[[Any], str | None], *, priority: int) -> Column[Any]:
    """Return the column that says whether a row is `matched` in the baseline, `new`, or `missing` now."""
    return _column("baseline_match", "MATCH", TEXT, match, priority)


def _column(column_id: str, title: str, unit: Unit, value: Callable[[Any], Any], priority: int) -> Column[Any]:
    return Column(column_id, title, unit, value, priority, is_derived=True, is_comparison=True)


def _signed_unit(unit: Unit) -> Unit:
    """Return the unit of a difference between two quantities."""
    parse = unit.parse
    assert parse is not None

    def format_change(change: float) -> str:
        size = unit.format(abs(change))
        is_too_small = size == unit.format(0) or size.startswith("<")
        return size if is_too_small else f"{'+' if change > 0 else '-'}{size}"

    def parse_change(text: str) -> float:
        return -parse(text[1:]) if text.startswith("-") else parse(text.removeprefix("+"))

    return replace(unit, format=format_change, parse=parse_change)


def _difference(now: float | None, before: float | None) -> float | None:
    return None if now is None or before is None else round(now - before, 9)


def _metric_differences(now: _Metrics | None, before: _Metrics | None) -> _Metrics | None:
    if not now or not before:
        return None
    return {name: _difference(value, before[name]) for name, value in now.items() if name in before} or None
