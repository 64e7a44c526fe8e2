"""The Findings pane: what is holding a job up. It takes no room while there is nothing to say."""

from collections.abc import Sequence

from jobtop.query.terms import Query, Term
from jobtop.ui.context import UiContext
from jobtop.ui.lines import Line, Span
from jobtop.ui.panes.table import TablePane
from jobtop.views.base.columns import Column
from jobtop.views.findings.finding import Finding
from jobtop.views.findings.view import FINDINGS


class FindingsTable(TablePane[Finding]):
    TITLE = "Findings"
    NOUN = ("finding", "findings")
    HINTS = ("open", "details")
    HEADER_LINES = 0
    view = FINDINGS

    def __init__(self, context: UiContext, scope: Sequence[Term]) -> None:
        super().__init__(context, id="findings")
        super().set_filter(Query().plus(*scope))

    @property
    def should_show(self) -> bool:
        return bool(self.rows)

    def set_filter(self, query: Query) -> None:
        """Findings are about the whole job, whatever the other panes are narrowed to."""

    def default_columns(self) -> Sequence[Column[Finding]]:
        return [FINDINGS.column("finding")]

    def row_mark(self, row: Finding) -> Span:
        return ("▲", "warning")

    def cell_role(self, column: Column[Finding], row: Finding) -> str:
        return "bold warning" if row.rank == 1 else "text"

    def position_note(self) -> Line:
        return super().position_note() if len(self.rows) > 1 else []
