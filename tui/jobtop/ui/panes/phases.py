"""The Phases pane: figures beside a timeline."""

from collections.abc import Sequence

from jobtop.model.events import Phase
from jobtop.ui.context import Context
from jobtop.ui.lines import Line, pad
from jobtop.ui.widgets.layout import Slot
from jobtop.ui.widgets.scrollable import clamp
from jobtop.ui.widgets.table import Table
from jobtop.views.columns import TEXT, Column, Entry
from jobtop.views.comparison import NOTABLE_CHANGE_PERCENT
from jobtop.views.phases import PHASES, Timeline, is_missing

_WIDEST_TIMELINE = 70
_CHANGE = PHASES.column("delta_duration_percent")
_TIMELINE: Column[Entry[Phase]] = Column("timeline", "TIMELINE", TEXT, lambda _: " " * _WIDEST_TIMELINE, 1)


class PhasesTable(Table[Entry[Phase]]):
    TITLE = "Phases"
    NOUN = ("phase", "phases")
    view = PHASES

    def __init__(self, context: Context, hidden: Sequence[str]) -> None:
        super().__init__(context, id="phases", hidden=hidden)
        self._timeline = Timeline(())

    def default_columns(self) -> Sequence[Column[Entry[Phase]]]:
        place = PHASES.columns.index(PHASES.column("started"))
        return [*PHASES.columns[:place], _TIMELINE, *PHASES.columns[place:]]

    def find_cursor(self) -> None:
        super().find_cursor()
        jobs = {(row.cluster, row.record.job): None for row in self.rows}
        self._timeline = Timeline(phase for cluster, job_id in jobs for phase in cluster.jobs.phases.of(job_id))

    def text(self, column: Column[Entry[Phase]], row: Entry[Phase]) -> str:
        return super().text(PHASES.column("id") if column.id == "name" and not row.record.name else column, row)

    def role(self, column: Column[Entry[Phase]], row: Entry[Phase]) -> str:
        if is_missing(row) or column.id.startswith("baseline_"):
            return "muted"
        if column.id.startswith("delta_duration") and abs(change := _CHANGE.value(row) or 0) > NOTABLE_CHANGE_PERCENT:
            return "warning" if change > 0 else "success"
        return "text"

    def cell(self, slot: Slot, row: Entry[Phase], text: str) -> Line:
        if slot.column is not _TIMELINE:
            return super().cell(slot, row, text)
        if is_missing(row):
            return [(pad("baseline only", slot.width), "muted")]
        begins, ends = self._timeline.share(row.record)
        start = clamp(round(begins * slot.width), 0, slot.width - 1)
        end = clamp(round(ends * slot.width), start + 1, slot.width)
        bar = ("?" if row.record.duration_s is None else "■") * (end - start)
        return [("·" * start, "frame"), (bar, "primary"), ("·" * (slot.width - end), "frame")]
