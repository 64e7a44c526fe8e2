"""The screens of one job, and of an array's tasks."""

from collections.abc import Sequence
from typing import Any

from textual.app import ComposeResult

from jobtop.model.jobs.table import is_running
from jobtop.protocol.events import Job
from jobtop.query.terms import Term, exactly
from jobtop.ui.context import UiContext
from jobtop.ui.destinations import Destination, OneJob, OtherPane, TasksOfArray
from jobtop.ui.panes.base import Pane
from jobtop.ui.panes.exchanges import ExchangesTable
from jobtop.ui.panes.failures import FailuresTable
from jobtop.ui.panes.findings import FindingsPane
from jobtop.ui.panes.gpus import GpusTable
from jobtop.ui.panes.job_log import JobLogPane
from jobtop.ui.panes.jobs import JobsTable
from jobtop.ui.panes.phases import PhasesTable
from jobtop.ui.panes.processes import ProcessesTable
from jobtop.ui.panes.table import TablePane
from jobtop.ui.panes.tabs import Tabs
from jobtop.ui.panes.time_spent import TimeTable
from jobtop.ui.screens.actions.attach import has_samplers
from jobtop.ui.screens.base import set_height
from jobtop.ui.screens.dashboard_heights import height_wanted_by
from jobtop.ui.screens.job_heights import share_lines
from jobtop.ui.screens.monitor import MonitorScreen
from jobtop.ui.widgets.border import TITLE_ONLY
from jobtop.ui.widgets.footer import Hint, usual_hints
from jobtop.ui.widgets.job_summary import JobSummary, shows_efficiency
from jobtop.ui.widgets.job_usage import JobUsageCharts
from jobtop.views.base.columns import Entry
from jobtop.views.findings.finding import Finding
from jobtop.views.jobs import JOBS

_MIN_LINES_FOR_CHARTS = 15
"""Of those under the summary and the findings."""
_LEAST_FAILURES_HEIGHT = 5


def _terms_for(source: str, job_id: str) -> tuple[Term, Term]:
    return exactly("source", source), exactly("job", job_id)


class _Findings(FindingsPane):
    """Findings that lead to the other screen of their job when this one has no pane for the evidence."""

    def __init__(self, context: UiContext, job_id: str, job_terms: Sequence[Term], *, is_above_tasks: bool) -> None:
        super().__init__(context, job_id, job_terms)
        self._is_above_tasks = is_above_tasks

    def destination_of(self, row: Finding) -> Destination:
        target = super().destination_of(row)
        if not isinstance(target, OtherPane) or row.job is None or (target.view is JOBS) == self._is_above_tasks:
            return target
        if self._is_above_tasks:
            return OneJob(row.source, row.job, target)
        return TasksOfArray(row.source, row.job, target.filter)


class _JobPanesScreen(MonitorScreen):
    """A screen about one job: its summary and findings, over panes. While it is open, sources watch the job."""

    def __init__(
        self,
        context: UiContext,
        source: str,
        job_id: str,
        panes: Sequence[Pane[Any] | Tabs],
        *,
        table: TablePane[Any],
        breadcrumb: str,
    ) -> None:
        terms = _terms_for(source, job_id)
        self._source, self._job_id = source, job_id
        self._summary = JobSummary(context, source, job_id)
        self._findings = _Findings(context, job_id, terms, is_above_tasks=table.view is JOBS)
        super().__init__(context, [self._findings, *panes], first_pane=table, breadcrumb=breadcrumb, fixed_terms=terms)

    def on_mount(self) -> None:
        self.context.session.watch(self, [self._job_id])

    def on_unmount(self) -> None:
        self.context.session.watch(self, [])

    def subject_job(self) -> Entry[Job] | None:
        cluster = self.context.fleet.clusters.get(self._source)
        return Entry(cluster, job) if cluster and (job := cluster.jobs.by_id.get(self._job_id)) else None

    def own_hints(self) -> Sequence[Hint]:
        if (job := self.subject_job()) is None:
            return ()
        # The key acts on the job as it is now, even from the past.
        cluster = self.context.live_fleet.clusters.get(self._source)
        if cluster is not None and has_samplers(cluster, self._job_id):
            return [("attach", "detach")]
        return usual_hints("attach") if is_running(job.record) and job.cluster.can_attach else ()

    def _size_top(self, lines: int) -> int:
        """Size the summary and the findings, and return the lines that they leave."""
        width, height = self.app.size
        summary = 3 if height >= 32 and width < 120 else 2
        if shows_efficiency(self.subject_job()):
            summary += 1
        findings = min(self._findings.height_for(self._findings.most_rows, width), max(3, height // 3))
        set_height(self._summary, summary)
        set_height(self._findings, None if self.is_pane_alone else findings)
        return lines - summary - (findings if self._findings.display else 0)

    def _size_by_content(self, panes: Sequence[Pane[Any]], lines: int) -> None:
        """Share lines between panes, which are in order of importance. The current one always opens."""
        if self.pane in panes[2:]:
            panes = [self.pane, *(pane for pane in panes if pane is not self.pane)]
        heights = share_lines({pane: self._wanted_height(pane) for pane in panes}, lines)
        for pane, height in heights.items():
            for tab in pane.tabs:
                set_height(tab, None if self.is_pane_alone else height)

    def _wanted_height(self, pane: Pane[Any]) -> int:
        width, height = self.app.size
        if isinstance(pane, JobLogPane):
            return height if self._has_log(pane) else self._height_without_log(pane)
        wanted = height_wanted_by(pane, width, height)
        if isinstance(pane, TablePane) and pane.rows:
            wanted += pane.footer_height(wanted if height < 32 else height)
        return wanted

    def _height_without_log(self, pane: JobLogPane) -> int:
        return pane.empty_height(self.app.size.width) if pane.files is None else TITLE_ONLY

    def _has_log(self, pane: JobLogPane) -> bool:
        return pane.files is not None


class TasksScreen(_JobPanesScreen):
    """An array's summary and findings, its tasks, the log of the one under the cursor, and its failures by cause."""

    def __init__(self, context: UiContext, source: str, job_id: str) -> None:
        self._tasks = JobsTable(context, hidden=("source",), array_id=job_id)
        self._log = JobLogPane(context)
        self._has_had_log = False
        self._failures = FailuresTable(context, _terms_for(source, job_id))
        panes = (self._tasks, self._log, self._failures)
        super().__init__(context, source, job_id, panes, table=self._tasks, breadcrumb=f"tasks of {job_id}")
        self._tasks.after_redraw = self._show_log_of_current_task

    def compose_body(self) -> ComposeResult:
        yield self._summary
        yield from self.panes

    def size_panes(self, lines: int) -> None:
        lines = self._size_top(lines)
        failures = min(height_wanted_by(self._failures, *self.app.size), max(_LEAST_FAILURES_HEIGHT, lines // 3))
        set_height(self._failures, None if self.is_pane_alone else failures)
        self._size_by_content((self._tasks, self._log), lines - failures if self._failures.display else lines)

    def _has_log(self, pane: JobLogPane) -> bool:
        """Keep the pane open from then on, or it would come and go as the cursor moves."""
        self._has_had_log = self._has_had_log or pane.files is not None
        return self._has_had_log

    def _show_log_of_current_task(self) -> None:
        self._log.show_job(self._tasks.rows[self._tasks.cursor] if self._tasks.rows else None)


class JobScreen(_JobPanesScreen):
    """A job's summary, findings, usage, processes, phases, GPUs, log and exchanges."""

    def __init__(self, context: UiContext, source: str, job_id: str) -> None:
        # An array's screen shows its tasks' rows too, and then it matters whose each one is.
        clusters = (fleet.clusters.get(source) for fleet in (context.live_fleet, context.fleet))
        has_children = any(cluster is not None and len(cluster.jobs.ids_named(job_id)) > 1 for cluster in clusters)
        hidden = ("source",) if has_children else ("source", "job")
        self._usage = JobUsageCharts(context)
        self._processes = ProcessesTable(context, id="processes", hidden=hidden)
        self._phases = PhasesTable(context, hidden=(*hidden, "id"))
        self._exchanges = ExchangesTable(context, hidden=hidden, leads_to_job=False)
        self._log = JobLogPane(context)
        self._logs = Tabs(self._exchanges, self._log)
        self._time, self._gpus = TimeTable(context, hidden=hidden), GpusTable(context, hidden=hidden)
        self._breakdowns = Tabs(self._phases, self._time, self._gpus)
        panes = (self._processes, self._breakdowns, self._logs)
        super().__init__(context, source, job_id, panes, table=self._processes, breadcrumb=f"job {job_id}")
        self._processes.after_redraw = self._choose_log

    def compose_body(self) -> ComposeResult:
        yield from (self._summary, self._findings, self._usage, self._processes)
        yield from (*self._breakdowns.panes, *self._logs.panes)

    def update_from_model(self) -> None:
        self._choose_log()
        self._offer_tabs()
        if self._log.files is not None:
            self.open_on(self._log)
        self._usage.show_job(self.subject_job())
        super().update_from_model()

    def update_for_clock(self) -> None:
        self._usage.show_job(self.subject_job())
        super().update_for_clock()

    def size_panes(self, lines: int) -> None:
        lines = self._size_top(lines)
        has_room = lines >= _MIN_LINES_FOR_CHARTS and not self.is_pane_alone and not self._favours_processes
        has_charts = self._usage.usage is not None and has_room
        charts = min(10, max(5, lines // 4 - 1)) if has_charts else 0
        set_height(self._usage, charts)
        # A log says why a job failed, but a user who gave a baseline came for the phases.
        breakdown = self._breakdowns.shown
        is_log_first = (
            self._logs.shown is self._log and self.context.fleet.baseline is None and breakdown is self._phases
        )
        others = (self._log, breakdown) if is_log_first else (breakdown, self._logs.shown)
        self._size_by_content((self._processes, *others), lines - charts)

    @property
    def _favours_processes(self) -> bool:
        """Whether the charts and the log give way on a short screen. Whoever attaches has come for the processes."""
        job = self.subject_job()
        return job is not None and self._job_id in job.cluster.attached and self.app.size.height < 32

    def _has_log(self, pane: JobLogPane) -> bool:
        return super()._has_log(pane) and (pane.is_current or not self._favours_processes)

    def _offer_tabs(self) -> None:
        """Name the Time and GPUs tabs only for a job that reports such figures, and open on its GPUs."""
        job = self.subject_job()
        processes = job.cluster.jobs.processes.of(self._job_id) if job else ()
        self._time.is_offered = any(
            each.time_spent or (each.role != "step" and each.cpu_percent is not None) for each in processes
        )
        self._gpus.is_offered = any(each.gpu_devices for each in processes)
        if self._gpus.is_offered and self.context.fleet.baseline is None:
            self.open_on(self._gpus)

    def _choose_log(self) -> None:
        """Show the log of the process that the user has gone to, if it has its own, or else the job's."""
        table = self._processes
        row = table.rows[table.cursor] if table.rows and table.selected_key is not None else None
        self._log.show_job(row if row is not None and row.record.log_files else self.subject_job())
