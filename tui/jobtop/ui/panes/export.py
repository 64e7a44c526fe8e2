"""What is on screen, in the form that an export takes."""

from dataclasses import replace
from typing import Any

from textual.app import App

from jobtop.export.build import build_table
from jobtop.export.columns import filled_columns
from jobtop.export.formats import FORMATS_FOR_PEOPLE, FORMATS_OF_ONE_JOB
from jobtop.export.table import ExportTable
from jobtop.model.activity import sum_utilization
from jobtop.model.snapshot import snapshot_of
from jobtop.ui.panes.base import Pane
from jobtop.ui.panes.processes import ProcessesTable
from jobtop.ui.panes.table import TablePane
from jobtop.views.activity import ACTIVITY, WindowRow
from jobtop.views.base.columns import DETAIL
from jobtop.views.base.filters import selection_for


def screen_as_svg(app: App[Any]) -> str:
    # Without the attribute, librsvg drops the spaces that a piece of text begins with.
    return app.export_screenshot(title="jobtop", simplify=True).replace("<svg ", '<svg xml:space="preserve" ', 1)


class PaneExport:
    """A pane as it was when the user asked to export it, however long they take over the file's name."""

    def __init__(self, pane: Pane[Any]) -> None:
        self.view = pane.view
        self._fleet = snapshot_of(pane.context.fleet)
        self._filter, self._sort = pane.filter, pane.sort
        self._shown = {slot.column.id for slot in pane.slots} if isinstance(pane, TablePane) else set()
        self._shown.update(
            self.view.column(name).id for name in pane.context.preferences.columns.get(self.view.name, ())
        )
        # Under its rows, this pane shows every other field of a process.
        self._shows_details = isinstance(pane, ProcessesTable)

    def to_table(self, format_name: str) -> ExportTable:
        """Return what `jobtop export` would write, and whatever else the pane shows or can scroll to."""
        table = build_table(self._fleet, self.view, self._filter, self._sort, format_name)
        if format_name in FORMATS_OF_ONE_JOB:
            return table
        rows = table.rows
        if self.view is ACTIVITY:
            clusters = selection_for(self._fleet, self._filter).clusters
            rows = [*rows, WindowRow("now", sum_utilization(cluster.usage for cluster in clusters))]
        others = [column for column in self.view.columns if column not in table.columns]
        reachable = [c for c in others if (c.is_derived and c.priority < DETAIL) or self._shows_details]
        filled = filled_columns([column for column in reachable if column.id != "source"], rows)
        columns = [*table.columns, *(column for column in others if column.id in self._shown or column in filled)]
        if format_name in FORMATS_FOR_PEOPLE:
            # Programs may count on the usual columns coming first. People expect the screen's order.
            columns.sort(key=self.view.columns.index)
        return replace(table, columns=columns, rows=rows)
