"""The Findings pane."""

from collections.abc import Sequence

from jobtop.model.cluster import Cluster
from jobtop.model.failures import has_failed
from jobtop.model.fleet import Fleet
from jobtop.query.terms import Query, Term, exactly
from jobtop.text.sanitize import sanitize
from jobtop.text.units import format_age
from jobtop.ui.context import UiContext
from jobtop.ui.destinations import Destination, OtherPane
from jobtop.ui.panes.table import TablePane
from jobtop.ui.styled_text import Line, Span
from jobtop.views.base.columns import Column
from jobtop.views.exchanges.view import EXCHANGES
from jobtop.views.findings.finding import Finding
from jobtop.views.findings.view import FINDINGS
from jobtop.views.jobs import JOBS
from jobtop.views.processes import PROCESSES

_SLOW = Term("is", ("slow",))
_FAILED = Term("is", ("failed",))
_ERROR = Term("status", ("error",))
_FAILURE_KINDS = ("node_down", "restarting", "failed")
_KINDS_ABOUT_EXCHANGES = ("slow_node", "stuck")


def evidence_on_job_screen(finding: Finding, cluster: Cluster) -> OtherPane | None:
    """Return the exchanges or processes that a finding is about, or None if it is about the whole job."""
    if finding.exchange is not None:
        return OtherPane(EXCHANGES, Query.of(exactly("name", finding.exchange), _SLOW))
    if finding.process is not None:
        query = Query.of(_FAILED) if finding.kind == "failed" else Query()
        return OtherPane(PROCESSES, query, row_key=(finding.source, finding.job, finding.process))
    if finding.node is None:
        has_failed_work = any(process.work_error for process in cluster.jobs.processes.of(finding.job or ""))
        return OtherPane(EXCHANGES, Query.of(_ERROR)) if finding.kind == "failed" and has_failed_work else None
    if finding.kind in _KINDS_ABOUT_EXCHANGES:
        return OtherPane(EXCHANGES, Query.of(exactly("node", finding.node), _SLOW))
    return OtherPane(PROCESSES, Query.of(exactly("node", finding.node)))


def has_failed_tasks(finding: Finding, cluster: Cluster) -> bool:
    """Return whether a finding counts the failed tasks of an array."""
    return finding.kind == "failed" and any(map(has_failed, cluster.jobs.tasks_of(finding.job or "")))


def finding_mark(finding: Finding) -> Span:
    """Return the glyph and role of a failure, of something that holds a job up, or of what is past."""
    if finding.is_past:
        return ("·", "muted")
    return ("✕", "error") if finding.kind in _FAILURE_KINDS else ("▲", "warning")


def finding_text(finding: Finding, fleet: Fleet) -> str:
    """Return a finding's sentence, safe to show. One that is past says so, and how long ago it was."""
    if not finding.is_past:
        return sanitize(finding.text)
    now = fleet.clusters[finding.source].clock.now
    ago = "" if finding.time is None else f", {format_age(max(0, now - finding.time))} ago"
    return sanitize(f"past{ago}: {finding.text}")


class FindingsTable(TablePane[Finding]):
    """What has gone wrong with one job, or is holding it up. It takes no room while there are no findings."""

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
        """Return the tasks, exchanges or processes that a finding is about, or its details if it is about none."""
        cluster = self.context.fleet.clusters[row.source]
        if has_failed_tasks(row, cluster):
            return OtherPane(JOBS, Query.of(_FAILED))
        return evidence_on_job_screen(row, cluster) or self.details_of(row)

    def default_columns(self) -> Sequence[Column[Finding]]:
        return [FINDINGS.column("finding")]

    def row_mark(self, row: Finding) -> Span:
        return finding_mark(row)

    def cell_text(self, column: Column[Finding], row: Finding) -> str:
        return finding_text(row, self.context.fleet) if column.id == "finding" else super().cell_text(column, row)

    def cell_role(self, column: Column[Finding], row: Finding) -> str:
        if row.is_past:
            return "muted"
        return f"bold {finding_mark(row)[1]}" if row.rank == 1 else "text"

    def position_note(self) -> Line:
        return super().position_note() if len(self.rows) > 1 else []
