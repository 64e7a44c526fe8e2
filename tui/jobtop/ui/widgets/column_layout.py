"""Which of a table's columns fit, and how wide each is.

Each view gives its columns a `priority`. Priority 1, such as a job's id, name and state, always shows. The others are
added in order while there is room, so a narrow screen loses the highest numbers first.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from jobtop.ui.styled_text import text_width
from jobtop.views.base.columns import TIME, Column

COLUMN_GAP = 2
_FAIR_TEXT_WIDTH = 18
"""A text column is given this much before the next column is considered, and more only out of what is left."""
_MIN_WIDTH = 6
_MIN_OPTIONAL_TEXT_WIDTH = 11
"""Cut text is better than none, down to this width. A cut number is not."""


class ColumnSlot(NamedTuple):
    """A column on screen, and its width."""

    column: Column[Any]
    width: int


class ColumnLayout:
    """The widths that a table's columns need, from the texts seen so far.

    Widths only grow, and a column once filled stays, so that the table holds still as values change.
    """

    def __init__(self) -> None:
        self._widths: dict[str, int] = {}

    def is_filled(self, column: Column[Any]) -> bool:
        """Return whether the column has been given room."""
        return column.id in self._widths

    def widen(self, column: Column[Any], texts: Iterable[str] = ()) -> None:
        """Make room in a column for its title and these texts."""
        self._widths[column.id] = max(self._widths.get(column.id, 0), *map(text_width, [*texts, column.title]), 1)

    def fit(self, columns: Sequence[Column[Any]], width: int, sorted_by: Column[Any] | None) -> list[ColumnSlot]:
        """Choose the columns that fit in a width, by priority, and share the width among them."""
        wanted = {column: max(self._widths.get(column.id, 0), text_width(column.title)) for column in columns}
        if sorted_by in wanted:
            wanted[sorted_by] = max(wanted[sorted_by], text_width(sorted_by.title) + 1)
        given: dict[Column[Any], int] = {}
        spare = width + COLUMN_GAP
        # Give each column a fair width while there is room. The sorted one and those of priority 1 always get it.
        for column in sorted(columns, key=lambda column: 0 if column is sorted_by else column.priority):
            fair = wanted[column]
            if not column.unit.is_quantity:
                fair = min(fair, _fair_text_width(column, width))
            if fair + COLUMN_GAP > spare and column.priority > 1 and column is not sorted_by:
                if column.unit.is_quantity or column.unit is TIME or spare - COLUMN_GAP < _MIN_OPTIONAL_TEXT_WIDTH:
                    continue
                fair = spare - COLUMN_GAP
            given[column] = fair
            spare -= fair + COLUMN_GAP
        # If those alone are too wide, narrow the widest.
        while spare < 0 and given:
            widest = max(given, key=lambda column: given[column])
            if given[widest] <= _MIN_WIDTH:
                break
            given[widest] -= 1
            spare += 1
        # Share what is left among the columns that are cut.
        while spare > 0 and (short := [column for column in given if given[column] < wanted[column]][:spare]):
            share = spare // len(short)
            for column in short:
                extra = min(share, wanted[column] - given[column])
                given[column] += extra
                spare -= extra
        return [ColumnSlot(column, given[column]) for column in columns if column in given]


def _fair_text_width(column: Column[Any], table_width: int) -> int:
    return max(_FAIR_TEXT_WIDTH, table_width // 3) if column.priority == 1 else _FAIR_TEXT_WIDTH
