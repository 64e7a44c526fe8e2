"""The screens of one job, and of an array's tasks."""

from typing import Any

from textual.app import ComposeResult

from jobtop.protocol.events import Job
from jobtop.query.terms import Term, exactly
from jobtop.ui.context import UiContext
from jobtop.ui.panes.exchanges import ExchangesTable
from jobtop.ui.panes.findings import FindingsTable
from jobtop.ui.panes.jobs import JobsTable
from jobtop.ui.panes.phases import PhasesTable
from jobtop.ui.panes.processes import ProcessesTable
from jobtop.ui.panes.table import TablePane
from jobtop.ui.screens.monitor import MonitorScreen
from jobtop.ui.widgets.job_summary import JobSummary
from jobtop.views.base.columns import Entry

_BORDER_LINES = 2


def _terms_for(source: str, job_id: str) -> tuple[Term, Term]:
    return exactly("source", source), exactly("job", job_id)


class TasksScreen(MonitorScreen):
    """An array's summary, over a table of its tasks."""

    def __init__(self, context: UiContext, source: str, job_id: str) -> None:
        self._summary = JobSummary(context, source, job_id)
        table = JobsTable(context, hidden=("source",), array_id=job_id)
        super().__init__(context, [table], breadcrumb=f"tasks of {job_id}", fixed_terms=_terms_for(source, job_id))

    def compose_body(self) -> ComposeResult:
        yield self._summary
        yield from self.panes


class JobScreen(MonitorScreen):
    """A job's summary, findings, processes, phases and exchanges. While it is open, sources watch the job."""

    def __init__(self, context: UiContext, source: str, job_id: str) -> None:
        # An array's screen shows its tasks' rows too, and then it matters whose each one is.
        has_children = len(context.live_fleet.clusters[source].jobs.ids_named(job_id)) > 1
        hidden = ("source",) if has_children else ("source", "job")
        terms = _terms_for(source, job_id)
        self._source, self._job_id = source, job_id
        self._summary = JobSummary(context, source, job_id)
        self._findings = FindingsTable(context, terms)
        self._processes = ProcessesTable(context, id="processes", hidden=hidden)
        self._phases = PhasesTable(context, hidden=(*hidden, "id"))
        self._exchanges = ExchangesTable(context, hidden=hidden, leads_to_job=False)
        self._heights: dict[TablePane[Any], int | None] = {}
        self._had_findings = False
        panes = (self._findings, self._processes, self._phases, self._exchanges)
        super().__init__(context, panes, first_pane=self._processes, breadcrumb=f"job {job_id}", fixed_terms=terms)

    def compose_body(self) -> ComposeResult:
        yield self._summary
        yield from self.panes

    def on_mount(self) -> None:
        self.context.session.watch(self, [self._job_id])

    def on_unmount(self) -> None:
        self.context.session.watch(self, [])

    def subject_job(self) -> Entry[Job] | None:
        cluster = self.context.fleet.clusters.get(self._source)
        return Entry(cluster, job) if cluster and (job := cluster.jobs.by_id.get(self._job_id)) else None

    def update_from_model(self) -> None:
        super().update_from_model()
        self._fit_panes()

    def update_for_clock(self) -> None:
        super().update_for_clock()
        self._fit_panes()

    def _fit_panes(self) -> None:
        """Size the findings and phases to their rows. Most jobs have few, and the processes can use the room."""
        if not self._findings.display:
            self._findings.update_from_model()
        if self._had_findings != self._findings.should_show:
            self._had_findings = self._findings.should_show
            self.show_pane(self.pane if self.pane.should_show else self._processes)
        lines = self.app.size.height
        has_only_phases = bool(self._phases.rows) and not (self._processes.rows or self.filter.text)
        self.set_class(has_only_phases and not self.has_class("-alone"), "-only-phases")
        max_phases_height = max(5, lines // 2 - 2 if has_only_phases else lines // 4 - 1)
        for table, max_height in ((self._findings, max(3, lines // 8 + 1)), (self._phases, max_phases_height)):
            wanted = min(len(table.rows) + table.HEADER_LINES + _BORDER_LINES, max_height)
            height = None if self.has_class("-alone") else wanted
            if height != self._heights.get(table):
                table.styles.height = self._heights[table] = height
