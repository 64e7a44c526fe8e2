"""A table of sums, with their total on its last line."""

from collections.abc import Sequence
from typing import ClassVar, TypeVar

from jobtop.ui.panes.table import TablePane
from jobtop.ui.styled_text import Line, join_lines, pad
from jobtop.ui.widgets.column_layout import COLUMN_GAP
from jobtop.views.base.columns import Column

R = TypeVar("R")
_LABEL = "total"


class TotalsTable(TablePane[R]):
    """Shows a view that has a `total`. A column of nothing but zeros is hidden, and a zero is dim."""

    FOOTER_LINES = 1
    ALWAYS_FILLED: ClassVar[tuple[str, ...]] = ()
    """The columns in which zero is worth showing too."""

    def has_value(self, column: Column[R], row: R) -> bool:
        return bool(column.value(row)) or column.id in self.ALWAYS_FILLED

    def is_hidden_when_repeated(self, column: Column[R]) -> bool:
        return False

    def cell_role(self, column: Column[R], row: R) -> str:
        return "text" if column.value(row) else "muted"

    def footer_height(self, height: int) -> int:
        return self.FOOTER_LINES if height > self.HEADER_LINES + self.FOOTER_LINES else 0

    def texts_to_fit(self, column: Column[R]) -> Sequence[str]:
        return [self._total_text(column) if column.unit.is_quantity else _LABEL]

    def draw_footer(self, width: int, height: int) -> list[Line]:
        texts = [self._total_text(column) for column, _ in self.slots]
        if self.slots and not texts[0]:
            texts[0] = _LABEL
        cells = (
            [(pad(text, slot.width, right=slot.column.unit.is_quantity), "bold text")]
            for slot, text in zip(self.slots, texts, strict=True)
        )
        return [[("  ", "text"), *join_lines(cells, (" " * COLUMN_GAP, "text"))]]

    def _total_text(self, column: Column[R]) -> str:
        total = self.listing.total
        return column.text(total) if total is not None and column.unit.is_quantity else ""
