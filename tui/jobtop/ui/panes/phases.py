"""The Phases pane."""

from collections.abc import Sequence

from jobtop.protocol.events import Phase
from jobtop.ui.context import UiContext
from jobtop.ui.panes.table import TablePane
from jobtop.ui.styled_text import Line, pad
from jobtop.ui.widgets.column_layout import ColumnSlot
from jobtop.ui.widgets.scrollable import clamp
from jobtop.views.base.columns import TEXT, Column, Entry
from jobtop.views.base.comparison import NOTABLE_CHANGE_PERCENT
from jobtop.views.phases import PHASES, PhaseAxis, is_missing

_MAX_TIMELINE_WIDTH = 70
_CHANGE = PHASES.column("delta_duration_percent")
_TIMELINE: Column[Entry[Phase]] = Column("timeline", "TIMELINE", TEXT, lambda _: " " * _MAX_TIMELINE_WIDTH, 1)
"""A column of the screen only. Its blank text asks for the width of the bars."""


class PhasesTable(TablePane[Entry[Phase]]):
    """A job's phases, each with its figures and a bar on a shared time axis."""

    view = PHASES

    def __init__(self, context: UiContext, hidden: Sequence[str]) -> None:
        super().__init__(context, id="phases", hidden=hidden)
        self._axis = PhaseAxis(())

    def default_columns(self) -> Sequence[Column[Entry[Phase]]]:
        index = PHASES.columns.index(PHASES.column("started"))
        return [*PHASES.columns[:index], _TIMELINE, *PHASES.columns[index:]]

    def after_update(self) -> None:
        super().after_update()
        jobs = dict.fromkeys((row.cluster, row.record.job) for row in self.rows)
        self._axis = PhaseAxis(phase for cluster, job_id in jobs for phase in cluster.jobs.phases.of(job_id))

    def cell_text(self, column: Column[Entry[Phase]], row: Entry[Phase]) -> str:
        return super().cell_text(PHASES.column("id") if column.id == "name" and not row.record.name else column, row)

    def cell_role(self, column: Column[Entry[Phase]], row: Entry[Phase]) -> str:
        if is_missing(row) or column.id.startswith("baseline_"):
            return "muted"
        if column.id.startswith("delta_duration") and abs(change := _CHANGE.value(row) or 0) > NOTABLE_CHANGE_PERCENT:
            return "warning" if change > 0 else "success"
        return "text"

    def draw_cell(self, slot: ColumnSlot, row: Entry[Phase], text: str) -> Line:
        if slot.column is not _TIMELINE:
            return super().draw_cell(slot, row, text)
        if is_missing(row):
            return [(pad("baseline only", slot.width), "muted")]
        begins, ends = self._axis.share(row.record)
        start = clamp(round(begins * slot.width), 0, slot.width - 1)
        end = clamp(round(ends * slot.width), start + 1, slot.width)
        bar = ("?" if row.record.duration_s is None else "■") * (end - start)
        return [("·" * start, "frame"), (bar, "primary"), ("·" * (slot.width - end), "frame")]
