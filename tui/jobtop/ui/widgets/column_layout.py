"""Which of a table's columns fit, and how wide each is.

Each view gives its columns a `priority`. Priority 1, such as a job's id, name and state, always shows, and so does a
reason. The others are added in order while there is room, so a narrow screen loses the highest numbers first.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from jobtop.ui.styled_text import text_width
from jobtop.views.base.columns import TIME, Column

COLUMN_GAP = 2
_FAIR_TEXT_WIDTH = 18
"""A text column is given this much before the next column is considered, and more only out of what is left."""
_MIN_WIDTH = 6
_LAST_PRIORITY_BEFORE_REASONS = 2
"""A long reason may take up to half of the table before the columns of a later priority get any room."""
_MIN_OPTIONAL_TEXT_WIDTH = 11
"""Cut text is better than none, down to this width. A cut number is not."""


class ColumnSlot(NamedTuple):
    """A column on screen, and its width."""

    column: Column[Any]
    width: int


class ColumnLayout:
    """The widths that a table's columns need, from the texts seen so far.

    Widths only grow, so that the table holds still as values change.
    """

    def __init__(self) -> None:
        self._widths: dict[str, int] = {}

    def widen(self, column: Column[Any], texts: Iterable[str]) -> None:
        """Make room in a column for these texts, which include its heading."""
        self._widths[column.id] = max(self._widths.get(column.id, 1), *map(text_width, texts))

    def fit(self, columns: Sequence[Column[Any]], width: int, sorted_by: Column[Any] | None) -> list[ColumnSlot]:
        """Choose the columns that fit in a width, by priority, and share the width among them."""
        wanted = {column: self._widths[column.id] for column in columns}
        required = [each for each in columns if each.priority == 1 or each.is_reason or each is sorted_by]
        optional = sorted((each for each in columns if each not in required), key=lambda column: column.priority)
        given = {column: _fair_width(column, wanted[column], max(_FAIR_TEXT_WIDTH, width // 3)) for column in required}

        def spare() -> int:
            return width + COLUMN_GAP - sum(given.values()) - COLUMN_GAP * len(given)

        def add(column: Column[Any]) -> None:
            fair, room = _fair_width(column, wanted[column], _FAIR_TEXT_WIDTH), spare() - COLUMN_GAP
            can_be_cut = not column.unit.is_quantity and column.unit is not TIME and room >= _MIN_OPTIONAL_TEXT_WIDTH
            if fair <= room or can_be_cut:
                given[column] = min(fair, room)

        # If the required ones alone are too wide, narrow the widest.
        while spare() < 0 and given[widest := max(given, key=given.__getitem__)] > _MIN_WIDTH:
            given[widest] -= 1
        for column in optional:
            if column.priority <= _LAST_PRIORITY_BEFORE_REASONS:
                add(column)
        _share(spare(), given, {each: min(wanted[each], width // 2) for each in required if each.is_reason})
        for column in optional:
            if column.priority > _LAST_PRIORITY_BEFORE_REASONS:
                add(column)
        _share(spare(), given, {column: wanted[column] for column in given})
        return [ColumnSlot(column, given[column]) for column in columns if column in given]


def _fair_width(column: Column[Any], wanted: int, text_limit: int) -> int:
    return wanted if column.unit.is_quantity else min(wanted, text_limit)


def _share(spare: int, given: dict[Column[Any], int], wanted: Mapping[Column[Any], int]) -> None:
    """Share spare room evenly among the columns that have less than they want."""
    while spare > 0 and (short := [column for column in wanted if given[column] < wanted[column]][:spare]):
        share = spare // len(short)
        for column in short:
            extra = min(share, wanted[column] - given[column])
            given[column] += extra
            spare -= extra
