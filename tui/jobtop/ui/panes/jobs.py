"""The Jobs pane."""

from collections.abc import Sequence

from jobtop.protocol.events import FINISHED_JOB_STATES, Job
from jobtop.query.terms import NO_TASKS, Query
from jobtop.ui.context import UiContext
from jobtop.ui.destinations import OneJob, TasksOfArray
from jobtop.ui.glyphs import JOB_GLYPHS
from jobtop.ui.panes.table import TablePane
from jobtop.ui.styled_text import Line, Span, meter
from jobtop.ui.widgets.column_layout import ColumnSlot
from jobtop.views.base.columns import TEXT, Column, Entry
from jobtop.views.base.filters import applies_to
from jobtop.views.jobs import JOBS, done_percent

_METER_WIDTH = 10
_METER: Column[Entry[Job]] = Column("meter", "", TEXT, done_percent, 4, describe=lambda _: " " * _METER_WIDTH)
"""A column of the screen only. Its blank text reserves the width of the bar."""


class JobsTable(TablePane[Entry[Job]]):
    """The jobs, with a progress bar. An array is one row, which opens into its tasks."""

    HINTS = ("open", "sort", "logs")
    view = JOBS

    def __init__(self, context: UiContext, *, hidden: Sequence[str] = (), array_id: str | None = None) -> None:
        super().__init__(context, id="jobs", hidden=hidden)
        self._array_id = array_id
        """The array whose tasks the table lists, if it lists one's."""

    def destination_of(self, row: Entry[Job]) -> OneJob | TasksOfArray:
        """Return where Enter leads: to an array's tasks, unless those are what the table lists; else to the job."""
        jobs, job_id = row.cluster.jobs, row.record.id
        # `ids_named` gives the job itself, the jobs that have its id as an alias, and its children.
        has_tasks = any(jobs.by_id[other].parent == job_id for other in jobs.ids_named(job_id))
        if has_tasks and job_id != self._array_id:
            return TasksOfArray(row.cluster.name, job_id)
        return OneJob(row.cluster.name, job_id)

    def set_filter(self, query: Query) -> None:
        """Hide the tasks of arrays, unless the filter has a term that a task might match."""
        is_narrowed = any(term.field != "source" and applies_to(JOBS, self.context.fleet, term) for term in query.terms)
        super().set_filter(query if is_narrowed else query.plus(NO_TASKS))

    def default_columns(self) -> Sequence[Column[Entry[Job]]]:
        index = JOBS.columns.index(JOBS.column("progress"))
        return [*JOBS.columns[:index], _METER, *JOBS.columns[index:]]

    def row_mark(self, row: Entry[Job]) -> Span:
        return JOB_GLYPHS[row.record.state]

    def cell_role(self, column: Column[Entry[Job]], row: Entry[Job]) -> str:
        if column.id == "state":
            return JOB_GLYPHS[row.record.state][1]
        if column.id == "slow_exchanges":
            return "exchange-slow"
        if column.id == "errors" and column.value(row):
            return "error"
        return "muted" if row.record.state in FINISHED_JOB_STATES else "text"

    def draw_cell(self, slot: ColumnSlot, row: Entry[Job], text: str) -> Line:
        if slot.column is not _METER:
            return super().draw_cell(slot, row, text)
        percent = done_percent(row)
        role = "muted" if row.record.state in FINISHED_JOB_STATES else "primary"
        return [(" " * slot.width, "text")] if percent is None else meter(percent / 100, slot.width, role)
