"""The Failures pane."""

from collections.abc import Sequence

from jobtop.query.terms import Query, Term, exactly
from jobtop.ui.context import UiContext
from jobtop.ui.destinations import RowsOfView
from jobtop.ui.panes.table import TablePane
from jobtop.ui.styled_text import Line, Span
from jobtop.views.base.columns import Column
from jobtop.views.failure_groups import FAILURES, FailureGroup
from jobtop.views.jobs import JOBS


class FailuresTable(TablePane[FailureGroup]):
    """An array's failed tasks by cause. It takes no room while it would add nothing to the finding."""

    HINTS = ("open", "copy")
    view = FAILURES

    def __init__(self, context: UiContext, job_terms: Sequence[Term]) -> None:
        super().__init__(context, id="failures", hidden=("source", "job"))
        super().set_filter(Query().plus(*job_terms))

    @property
    def should_show(self) -> bool:
        return len(self.rows) > 1 or any(group.options or group.error for group in self.rows)

    def set_filter(self, query: Query) -> None:
        """Ignore the filter, which is for the tasks."""

    def destination_of(self, row: FailureGroup) -> RowsOfView:
        """Return a group's tasks."""
        return RowsOfView(JOBS, [exactly("id", *row.tasks)], f"{row.cause} in {row.job}")

    def text_to_copy(self) -> str | None:
        """Return the option that submits a group's tasks again, or else their ids."""
        row = self.current_row()
        return None if row is None else row.options or self.view.column("ids").text(row)

    def is_hidden_when_repeated(self, column: Column[FailureGroup]) -> bool:
        return False

    def has_value(self, column: Column[FailureGroup], row: FailureGroup) -> bool:
        return bool(column.value(row))

    def row_mark(self, row: FailureGroup) -> Span:
        return ("✕", "error")

    def position_note(self) -> Line:
        hint = f"{self.context.key_label('copy')} copies a group's tasks"
        return [*super().position_note(), (f"; {hint}", "muted")] if self.is_current else super().position_note()
