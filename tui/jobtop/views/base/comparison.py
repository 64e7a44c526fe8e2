"""The columns that set a figure beside the baseline's."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from jobtop.views.base.columns import METRICS, Column, Unit

NOTABLE_CHANGE_PERCENT = 10


def signed_unit(unit: Unit) -> Unit:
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


def difference(now: float | None, before: float | None) -> float | None:
    return None if now is None or before is None else round(now - before, 9)


def change_percent(now: float | None, before: float | None) -> float | None:
    change = difference(now, before)
    return None if change is None or not before else 100 * change / before


def _metric_differences(now: dict[str, float | None] | None, before: dict[str, float | None] | None) -> object:
    changes = {
        name: difference(value, before[name]) for name, value in (now or {}).items() if before and name in before
    }
    return changes or None


def comparison_columns(
    column: Column[Any], before: Callable[[Any], Any], title: str, *, baseline_priority: int, delta_priority: int
) -> list[Column[Any]]:
    """Return two columns: the baseline's figure, which `before` reads from a row, and the difference from it."""
    subtract: Callable[[Any, Any], object] = _metric_differences if column.unit is METRICS else difference
    change_unit = METRICS if column.unit is METRICS else signed_unit(column.unit)

    def change(row: object) -> object:
        return subtract(column.value(row), before(row))

    return [
        Column(f"baseline_{column.id}", f"BASE {title}", column.unit, before, baseline_priority, is_derived=True),
        Column(f"delta_{column.id}", f"{title} +/-", change_unit, change, delta_priority, is_derived=True),
    ]
