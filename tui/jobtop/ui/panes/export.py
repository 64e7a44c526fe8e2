"""A pane's contents as a table to export."""

from dataclasses import replace
from typing import Any

from jobtop.export.build import build_table, filled_columns
from jobtop.export.catalog import FORMATS
from jobtop.export.table import ExportTable
from jobtop.model.snapshot import snapshot_of
from jobtop.query.terms import Query, label_name
from jobtop.ui.panes.base import Pane
from jobtop.views.base.columns import DETAIL, Column
from jobtop.views.base.filters import applies_to


class PaneExport:
    """A pane's rows and columns as they were when the user asked to export, however long the file's name takes."""

    def __init__(self, pane: Pane[Any]) -> None:
        self.view = pane.view
        self._pane_type = type(pane)
        self._fleet = snapshot_of(pane.context.fleet)
        self._filter, self._sort = pane.filter, pane.sort
        configured = pane.context.preferences.columns.get(self.view.name, ())
        self._shown_ids = dict.fromkeys([*configured, *pane.shown_column_ids()])

    def to_table(self, format_name: str) -> ExportTable:
        """Return what `jobtop export` would write, and whatever else the pane shows or can scroll to."""
        # What the pane leaves to the others must not empty its export.
        terms = [term for term in self._filter.terms if applies_to(self.view, self._fleet, term)]
        table = build_table(self._fleet, self.view, Query.of(*terms), self._sort, format_name)
        if FORMATS[format_name].holds_one_job:
            return table
        rows = table.rows
        if extra_rows := self._pane_type.extra_export_rows(self._fleet, self._filter):
            rows = [*rows, *extra_rows]
        others = [column for column in self.view.columns if column not in table.columns]
        filled = filled_columns([column for column in others if self._can_show(column)], rows)
        columns = [*table.columns, *(column for column in others if column.id in self._shown_ids or column in filled)]
        if FORMATS[format_name].is_for_people:
            # Programs may count on the usual columns coming first. People expect the screen's order.
            columns.sort(key=self.view.columns.index)
        labels = [self.view.find_column(column_id) for column_id in self._shown_ids if label_name(column_id)]
        return replace(table, columns=[*columns, *filter(None, labels)], rows=rows)

    def _can_show(self, column: Column[Any]) -> bool:
        """Return whether the pane shows a column that exports usually lack, given the room."""
        if column.id == "source":
            return False
        return self._pane_type.SHOWS_EVERY_FIELD or (column.is_derived and column.priority < DETAIL)
