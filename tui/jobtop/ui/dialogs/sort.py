"""The dialog that chooses a table's sort column."""

from collections.abc import Sequence
from typing import Any

from jobtop.query.terms import LABEL_PREFIX
from jobtop.text.sanitize import sanitize
from jobtop.ui.context import UiContext
from jobtop.ui.dialogs.base import Dialog
from jobtop.ui.panes.table import TablePane
from jobtop.ui.styled_text import Line, pad
from jobtop.ui.widgets.footer import Hint
from jobtop.views.base.columns import Column
from jobtop.views.base.labels import label_names


def _columns_of(table: TablePane[Any]) -> list[Column[Any]]:
    """Return the view's columns, and one for each label that its rows have had."""
    view = table.view
    names = sorted(label_names(table.context.fleet, [view.labels_from])) if view.labels_from else []
    ids = [*(slot.column.id for slot in table.slots), *(LABEL_PREFIX + name for name in names)]
    columns = [*view.columns, *map(view.find_column, ids), table.sort.column]
    return list({column.id: column for column in columns if column}.values())


class SortDialog(Dialog):
    """Lists a view's columns, those on screen first. Choosing the sorted one again reverses it."""

    def __init__(self, context: UiContext, table: TablePane[Any]) -> None:
        super().__init__(context, f"Sort {table.title.lower()} by")
        self._table = table
        self._shown_ids = {slot.column.id for slot in table.slots}
        self._choices = [None, *sorted(_columns_of(table), key=lambda column: column.id not in self._shown_ids)]
        self.cursor = self._choices.index(table.sort.column)

    def hints(self) -> Sequence[Hint]:
        return (("open", "sort"), ("back", "cancel"))

    def lines(self, width: int) -> list[Line]:
        return [
            [
                (pad(self._table.heading_of(column), 13) + " ", "text" if column.id in self._shown_ids else "muted"),
                (sanitize(column.id), "muted"),
            ]
            if column
            else [("the usual order", "text")]
            for column in self._choices
        ]

    def action_open(self) -> None:
        self._table.set_sort(self._table.sort.by(self._choices[self.cursor or 0]))
        self.close()
