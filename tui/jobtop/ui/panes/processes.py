"""The Processes pane."""

from jobtop.model.failures import has_failed
from jobtop.protocol.events import Process
from jobtop.ui.glyphs import JOB_GLYPHS
from jobtop.ui.panes.table import TablePane, name_adds_to_id
from jobtop.ui.styled_text import Line, Span, flow, section_rule, shorten
from jobtop.views.base.columns import Column, Entry
from jobtop.views.base.words import Noun
from jobtop.views.processes import PROCESSES, stopped_at

_ROLE_IF_NOT_ZERO = {
    "work_error": "error",
    "swap_bytes": "warning",
    "spilled_bytes": "warning",
    "restarts": "warning",
    "stale": "warning",
}
_ROWS_LOOKED_AT = 10
_IN_THE_MARKS_COLOUR = ("state", "reason", "cause", "exit")


def _trouble_mark(row: Entry[Process]) -> Span | None:
    if row.record.restarting and stopped_at(row) is None:
        return ("▲", "warning")
    return ("✕", "error") if has_failed(row.record) else None


def _is_pending(row: Entry[Process]) -> bool:
    """Return whether a process has not started, and it, its scheduler or its job says that it waits to."""
    process, job = row.record, row.cluster.jobs.by_id.get(row.record.job)
    states = (process.state, process.scheduler_state, job.state if job else None)
    return process.run_started is None and any(state.lower() == "pending" for state in states if state)


class ProcessesTable(TablePane[Entry[Process]]):
    """A job's processes. Under the rows are the fields of the selected one that have no column."""

    HINTS = ("open", "sort", "logs")
    SHOWS_EVERY_FIELD = True
    view = PROCESSES

    @property
    def noun(self) -> Noun:
        """A source's word is for what it lists itself. Once the processes inside those show, they are most rows."""
        return Noun(*self.view.noun) if self._shows_inner_processes else super().noun

    @property
    def _shows_inner_processes(self) -> bool:
        return any(row.record.parent for row in self.rows[:_ROWS_LOOKED_AT])

    def heading_of(self, column: Column[Entry[Process]]) -> str:
        return column.title if column.id == "id" and self._shows_inner_processes else super().heading_of(column)

    def detail_fields(self, row: Entry[Process]) -> dict[str, str]:
        """Return the process's latest values, or once it is gone, those of `row`."""
        latest = row.cluster.jobs.processes.by_job.get(row.record.job, {}).get(row.record.id)
        if latest is not None:
            return super().detail_fields(Entry(row.cluster, latest))
        note = "the source no longer reports it; these are the values it had when you opened it"
        return {"removed": note} | super().detail_fields(row)

    def has_value(self, column: Column[Entry[Process]], row: Entry[Process]) -> bool:
        process, value = row.record, column.value(row)
        if column.id == "name":
            return name_adds_to_id(process.name, process.id)
        if column.id == "cause":
            return value is not None and value not in f"{process.state or ''}\0{process.reason or ''}"
        return bool(value) if column.id in (*_ROLE_IF_NOT_ZERO, "idle_s") else value is not None

    def row_mark(self, row: Entry[Process]) -> Span:
        if trouble := _trouble_mark(row):
            return trouble
        if stopped_at(row) is not None:
            return ("·", "muted")
        if row.record.stale:
            return ("?", "warning")
        return JOB_GLYPHS["pending" if _is_pending(row) else "running"]

    def cell_role(self, column: Column[Entry[Process]], row: Entry[Process]) -> str:
        if column.id in _ROLE_IF_NOT_ZERO and column.value(row):
            return _ROLE_IF_NOT_ZERO[column.id]
        if column.id in _IN_THE_MARKS_COLOUR and (trouble := _trouble_mark(row)):
            return trouble[1]
        return "text" if stopped_at(row) is None else "muted"

    def footer_height(self, height: int) -> int:
        if height >= 12:
            return 3
        return 1 if height >= 5 or height > len(self.rows) + self.HEADER_LINES else 0

    def draw_footer(self, width: int, height: int) -> list[Line]:
        """Draw the selected process's known fields that have no column on screen."""
        row = self.rows[self.cursor]
        shown = {"source", "job", "failed", *(slot.column.id for slot in self.slots)}
        rest = [column for column in self.view.columns if column.id not in shown and column.value(row) is not None]
        rest.sort(key=lambda column: column.priority)
        texts = {f"{self.heading_of(column).lower()} ": self.cell_text(column, row) for column in rest}
        # A long field, such as the labels, is cut to fit beside the arrow.
        fields = ([(name, "muted"), (shorten(text, width - len(name) - 3), "text")] for name, text in texts.items())
        title = f"{self.noun.singular} {self.view.column('id').text(row)}"
        if height == 1:
            return list(flow([[("↳", "muted")], *fields], width))[:1] if rest else []
        return [section_rule(title, width), *flow(fields, width)][:height]
