"""The Findings pane."""

from collections.abc import Sequence

from jobtop.query.terms import Query, Term, exactly
from jobtop.ui.context import UiContext
from jobtop.ui.destinations import Destination, OtherPane
from jobtop.ui.panes.table import TablePane
from jobtop.ui.styled_text import Line, Span
from jobtop.views.base.columns import Column
from jobtop.views.exchanges.view import EXCHANGES
from jobtop.views.findings.finding import Finding
from jobtop.views.findings.view import FINDINGS
from jobtop.views.processes import PROCESSES

_SLOW = Term("is", ("slow",))
_KINDS_ABOUT_EXCHANGES = ("slow_node", "stuck")


class FindingsTable(TablePane[Finding]):
    """What is holding one job up. It takes no room while there are no findings."""

    HINTS = ("open", "details")
    HEADER_LINES = 0
    view = FINDINGS

    def __init__(self, context: UiContext, job_terms: Sequence[Term]) -> None:
        super().__init__(context, id="findings")
        super().set_filter(Query().plus(*job_terms))

    @property
    def should_show(self) -> bool:
        return bool(self.rows)

    def set_filter(self, query: Query) -> None:
        """Ignore the filter: findings are about the whole job, whatever the other panes are narrowed to."""

    def destination_of(self, row: Finding) -> Destination:
        """Return the exchanges or processes that a finding is about, or its details if it is about none."""
        if row.exchange is not None:
            return OtherPane(EXCHANGES, Query.of(exactly("name", row.exchange), _SLOW))
        if row.process is not None:
            return OtherPane(PROCESSES, Query(), row_key=(row.source, row.job, row.process))
        if row.node is None:
            return self.details_of(row)
        if row.kind in _KINDS_ABOUT_EXCHANGES:
            return OtherPane(EXCHANGES, Query.of(exactly("node", row.node), _SLOW))
        return OtherPane(PROCESSES, Query.of(exactly("node", row.node)))

    def default_columns(self) -> Sequence[Column[Finding]]:
        return [FINDINGS.column("finding")]

    def row_mark(self, row: Finding) -> Span:
        return ("▲", "warning")

    def cell_role(self, column: Column[Finding], row: Finding) -> str:
        return "bold warning" if row.rank == 1 else "text"

    def position_note(self) -> Line:
        return super().position_note() if len(self.rows) > 1 else []
