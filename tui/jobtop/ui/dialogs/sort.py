"""The dialog that chooses a table's sort column."""

from collections.abc import Sequence
from typing import Any

from jobtop.ui.context import UiContext
from jobtop.ui.dialogs.base import Dialog
from jobtop.ui.panes.table import TablePane
from jobtop.ui.styled_text import Line, pad
from jobtop.ui.widgets.footer import Hint


class SortDialog(Dialog):
    """Lists a view's columns, those on screen first. Choosing the sorted one again reverses it."""

    def __init__(self, context: UiContext, table: TablePane[Any]) -> None:
        super().__init__(context, f"Sort {table.title.lower()} by")
        self._table = table
        self._shown_ids = {slot.column.id for slot in table.slots}
        self._choices = [None, *sorted(table.view.columns, key=lambda column: column.id not in self._shown_ids)]
        self.cursor = self._choices.index(table.sort.column)

    def hints(self) -> Sequence[Hint]:
        return (("open", "sort"), ("back", "cancel"))

    def lines(self, width: int) -> list[Line]:
        return [
            [(pad(column.title, 14), "text" if column.id in self._shown_ids else "muted"), (column.id, "muted")]
            if column
            else [("the usual order", "text")]
            for column in self._choices
        ]

    def action_open(self) -> None:
        self._table.set_sort(self._table.sort.by(self._choices[self.cursor or 0]))
        self.close()
