"""The Jobs pane."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from jobtop.protocol.events import FINISHED_JOB_STATES, Job
from jobtop.protocol.requests import ReadScript, name_of
from jobtop.query.terms import NO_TASKS, Query
from jobtop.ui.context import UiContext
from jobtop.ui.destinations import OneJob, RowDetails, TasksOfArray
from jobtop.ui.glyphs import job_mark
from jobtop.ui.panes.table import TablePane, name_adds_to_id
from jobtop.ui.styled_text import Line, Span, meter
from jobtop.ui.widgets.column_layout import ColumnSlot
from jobtop.views.base.columns import TEXT, UNKNOWN, Column, Entry
from jobtop.views.base.filters import applies_to
from jobtop.views.base.listing import Listing
from jobtop.views.base.standard_listing import listing_of
from jobtop.views.efficiency import efficiency_of
from jobtop.views.job_notes import trouble_of
from jobtop.views.jobs import JOBS, done_percent, usual_order

_METER_WIDTH = 10
_METER: Column[Entry[Job]] = Column("meter", "", TEXT, done_percent, 4, describe=lambda _: " " * _METER_WIDTH)
"""A column of the screen only. Its blank text reserves the width of the bar."""
_IN_THE_NOTE = ("reason", "expected_start", "note")
_EMPTY_IF_ZERO = ("errors", "restarts", "gpus", "cpus_pending", "gpus_pending")
_FAILED_FIRST = replace(JOBS, order=lambda entry: f"{entry.record.state != 'failed'}{usual_order(entry)}")


def _screen_columns() -> list[Column[Entry[Job]]]:
    columns = [column for column in JOBS.columns if column.id not in _IN_THE_NOTE]
    columns.insert(columns.index(JOBS.column("progress")), _METER)
    return [*columns, replace(JOBS.column("note"), priority=2)]


_COLUMNS = _screen_columns()


class JobsTable(TablePane[Entry[Job]]):
    """The jobs, with a progress bar. An array is one row, which opens into its tasks."""

    HINTS = ("open", "sort", "logs", "notify")
    view = JOBS

    def __init__(self, context: UiContext, *, hidden: Sequence[str] = (), array_id: str | None = None) -> None:
        self._array_id = array_id
        """The array whose tasks the table lists, if it lists one's."""
        super().__init__(context, id="jobs", hidden=hidden)

    def destination_of(self, row: Entry[Job]) -> OneJob | TasksOfArray:
        """Return where Enter leads: to an array's tasks, unless those are what the table lists; else to the job."""
        job_id = row.record.id
        if row.cluster.jobs.has_tasks(job_id) and job_id != self._array_id:
            return TasksOfArray(row.cluster.name, job_id)
        return OneJob(row.cluster.name, job_id)

    def details_of(self, row: Entry[Job]) -> RowDetails:
        """Return the job's fields, with its script where the source can give that."""
        details, cluster = super().details_of(row), row.cluster
        if name_of(ReadScript) not in cluster.accepts or cluster.is_from_file:
            return details
        return details._replace(
            read_script=partial(self.context.session.ask, cluster.name, ReadScript(job=row.record.id))
        )

    def set_filter(self, query: Query) -> None:
        """Hide the tasks of arrays, unless the filter has a term that a task might match."""
        is_narrowed = any(term.field != "source" and applies_to(JOBS, self.context.fleet, term) for term in query.terms)
        super().set_filter(query if is_narrowed else query.plus(NO_TASKS))

    def default_columns(self) -> Sequence[Column[Entry[Job]]]:
        return _COLUMNS

    def make_listing(self) -> Listing[Entry[Job]]:
        return listing_of(JOBS if self._array_id is None else _FAILED_FIRST, self.filter, self.sort)

    def has_value(self, column: Column[Entry[Job]], row: Entry[Job]) -> bool:
        if column.id == "name":
            return name_adds_to_id(row.record.name, row.record.id)
        if column.id == "time_efficiency_percent":
            # By itself it would only repeat the time and its limit.
            return efficiency_of(row).cpu is not None and super().has_value(column, row)
        value = column.value(row)
        return bool(value) if column.id in _EMPTY_IF_ZERO else value is not None

    def is_hidden_when_repeated(self, column: Column[Entry[Job]]) -> bool:
        """An array's name is in the summary above its tasks."""
        return super().is_hidden_when_repeated(column) or (column.id == "name" and self._array_id is not None)

    def cell_text(self, column: Column[Entry[Job]], row: Entry[Job]) -> str:
        text = super().cell_text(column, row)
        return "" if column.id == "note" and text == UNKNOWN else text

    def row_mark(self, row: Entry[Job]) -> Span:
        return job_mark(row)

    def cell_role(self, column: Column[Entry[Job]], row: Entry[Job]) -> str:
        if column.id == "id" and self.context.has_notice_for(row):
            return "underline accent"
        if column.id == "state":
            return self.row_mark(row)[1]
        if column.id == "note" and (row.record.state == "failed" or trouble_of(row)):
            return "error" if row.record.state == "failed" else "warning"
        if column.id == "note" and row.record.wait and row.record.wait.get("never_starts"):
            return "error"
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
