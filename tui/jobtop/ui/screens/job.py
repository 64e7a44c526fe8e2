"""One job: its summary, processes, phases and exchanges."""

from msgspec.structs import replace
from textual.app import ComposeResult

from jobtop.model.events import Recording
from jobtop.ui.context import Context
from jobtop.ui.panes.exchanges import ExchangesTable
from jobtop.ui.panes.phases import PhasesTable
from jobtop.ui.panes.processes import ProcessesTable
from jobtop.ui.panes.summary import JobSummary
from jobtop.ui.screens.monitor import MonitorScreen
from jobtop.views.filters import EXACTLY
from jobtop.views.query import Term

_FRAME_AND_HEADER_LINES = 3


class JobScreen(MonitorScreen):
    def __init__(self, context: Context, source: str, job_id: str) -> None:
        # An array's screen shows its tasks' rows too, and then it matters whose each one is.
        has_children = len(context.fleet.clusters[source].jobs.answering_to(job_id)) > 1
        hidden = ("source",) if has_children else ("source", "job")
        self._source, self._job_id = source, job_id
        self._summary = JobSummary(context, source, job_id)
        self._phases_height: int | None = None
        self._phases = PhasesTable(context, hidden=(*hidden, "id"))
        panes = (ProcessesTable(context, id="processes", hidden=hidden), self._phases, ExchangesTable(context, hidden))
        scope = (Term("source", (source,), EXACTLY), Term("job", (job_id,)))
        super().__init__(context, panes, place=f"job {job_id}", scope=scope)

    def compose_body(self) -> ComposeResult:
        yield self._summary
        yield from self.panes

    def on_mount(self) -> None:
        self.context.session.watch(self, [self._job_id])

    def on_unmount(self) -> None:
        self.context.session.watch(self, [])

    def bookmark(self) -> Recording:
        return replace(super().bookmark(), job=self._job_id, job_source=self._source)

    def catch_up(self) -> None:
        super().catch_up()
        # Most jobs have few phases or none, and the processes can use the room.
        wanted = min(len(self._phases.rows) + _FRAME_AND_HEADER_LINES, max(5, self.app.size.height // 4 - 1))
        height = None if self.has_class("-alone") else wanted
        if height != self._phases_height:
            self._phases.styles.height = self._phases_height = height
