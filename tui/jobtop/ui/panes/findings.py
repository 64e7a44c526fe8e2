"""The Findings pane."""

from collections.abc import Sequence
from typing import Any

from textual import events

from jobtop.model.cluster import Cluster
from jobtop.model.failures import has_failed
from jobtop.query.terms import Query, Term, exactly
from jobtop.text.sanitize import sanitize
from jobtop.ui.context import UiContext
from jobtop.ui.destinations import Destination, OtherPane
from jobtop.ui.panes.finding_text import finding_mark, finding_text
from jobtop.ui.panes.listing import ListingPane
from jobtop.ui.styled_text import Line, fill, wrap, wrap_within
from jobtop.ui.widgets.border import BORDER_LINES, Content, scroll_thumb
from jobtop.views.base.view import View
from jobtop.views.exchanges.view import EXCHANGES
from jobtop.views.findings.finding import Finding
from jobtop.views.findings.view import FINDINGS
from jobtop.views.gpus import GPUS
from jobtop.views.jobs import JOBS
from jobtop.views.processes import PROCESSES
from jobtop.views.time_spent import TIME_SPENT

_SLOW = Term("is", ("slow",))
_FAILED = Term("is", ("failed",))
_ERROR = Term("status", ("error",))
_MARK_WIDTH = 2
_MARGINS = 4
_LEAST_ROWS = 2
_KINDS_ABOUT_EXCHANGES = ("slow_node", "stuck")
_EVIDENCE_VIEWS: dict[str, View[Any]] = {"idle_gpus": GPUS, "gpu_fault": GPUS, "shared_wait": TIME_SPENT}


def evidence_on_job_screen(finding: Finding, cluster: Cluster) -> OtherPane | None:
    """Return the exchanges or processes that a finding is about, or None if it is about the whole job."""
    if finding.kind == "idle_gpus" and not any(
        each.gpu_devices for each in cluster.jobs.processes.of(finding.job or "")
    ):
        # It comes from the steps' own figures.
        return OtherPane(PROCESSES, Query())
    if view := _EVIDENCE_VIEWS.get(finding.kind):
        return OtherPane(view, Query())
    if finding.exchange is not None:
        # The filter is the whole screen's, and `name` would narrow the processes and phases too.
        return OtherPane(EXCHANGES, Query.of(exactly("exchange", finding.exchange), _SLOW))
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


class FindingsPane(ListingPane[Finding]):
    """What has gone wrong with one job, or is holding it up. It takes no room while there are no findings."""

    HINTS = ("open", "details")
    view = FINDINGS

    def __init__(self, context: UiContext, job_id: str, job_terms: Sequence[Term]) -> None:
        super().__init__(context, id="findings")
        super().set_filter(Query().plus(*job_terms))
        self._job_id = job_id
        self._position_by_line: list[int] = []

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

    def text_to_copy(self) -> str | None:
        """Return the options that a finding advises, or else its sentence."""
        row = self.current_row()
        return None if row is None else row.options or self._text(row)

    def _text(self, row: Finding) -> str:
        """Return a finding's sentence, led by its task unless it is about the job itself."""
        text = finding_text(row, self.context.fleet)
        return text if row.job in (self._job_id, None) else f"task {sanitize(row.job or '')}: {text}"

    def shown_column_ids(self) -> set[str]:
        return {"finding"}

    def height_for(self, row_count: int, width: int) -> int:
        """Return the height at which the first findings show whole."""
        texts = (self._text(row) for row in self.rows[:row_count])
        return sum(len(wrap(text, width - _MARGINS - _MARK_WIDTH)) for text in texts) + BORDER_LINES

    def on_click(self, event: events.Click) -> None:
        event.prevent_default()
        if 0 < event.y <= len(self._position_by_line):
            self.move_cursor(self._position_by_line[event.y - 1] - self.cursor)
            self.redraw()
            if event.chain == 2:
                self.action_open()

    def draw_content(self, width: int, height: int) -> Content:
        """Draw the findings, which wrap onto any spare lines."""
        if not self.rows:
            return self.draw_empty(width, height)
        count = min(len(self.rows), height if self.is_zoomed else min(height, self.most_rows))
        self.scroll_to_cursor(count)
        shown = self.rows[self.top : self.top + count]
        texts = wrap_within([self._text(row) for row in shown], width - _MARK_WIDTH, height)
        lines: list[Line] = []
        self._position_by_line = []
        for position, (row, pieces) in enumerate(zip(shown, texts, strict=True), self.top):
            glyph, mark_role = finding_mark(row)
            role = "muted" if row.is_past else f"bold {mark_role}" if row.rank == 1 else "text"
            cursor = "cursor " if self.is_current and position == self.cursor else ""
            for index, piece in enumerate(pieces):
                line = fill([(" " if index else glyph, mark_role), (" ", "text"), (piece, role)], width)
                lines.append([(text, cursor + own_role) for text, own_role in line])
                self._position_by_line.append(position)
        return Content(
            lines,
            top_note=self.problem_note(),
            bottom_left=self.position_note(),
            thumb=scroll_thumb(self.top, count, len(self.rows)),
        )

    @property
    def most_rows(self) -> int:
        """How many findings show at once, above the other panes."""
        return max(_LEAST_ROWS, self.app.size.height // 8 - 1)

    def position_note(self) -> Line:
        return super().position_note() if len(self.rows) > 1 else []
