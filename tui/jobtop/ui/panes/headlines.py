"""The headlines at the top of the dashboard."""

from textual import events

from jobtop.query.terms import Query, Term, exactly
from jobtop.text.plurals import pluralize
from jobtop.text.sanitize import sanitize
from jobtop.ui.context import UiContext
from jobtop.ui.destinations import Destination, OneJob, RowsOfView, TasksOfArray
from jobtop.ui.panes.finding_text import finding_mark, finding_text
from jobtop.ui.panes.listing import ListingPane
from jobtop.ui.styled_text import Line, fill, line_width, pad, text_width, wrap_within
from jobtop.views.changes.bursts import BURSTS
from jobtop.views.findings.finding import Finding
from jobtop.views.findings.headlines import HEADLINES
from jobtop.views.nodes import NODES

MAX_LINES = 3
_HEADER_AND_FOOTER_LINES = 3
"""With the history bar, which shows for a file or a rewind."""
_MARK_WIDTH = 3
_GAP = 2


class HeadlinesPane(ListingPane[Finding]):
    """The most urgent findings of all jobs, with no border: three lines of them, or a screenful when zoomed."""

    HINTS = ("open", "details")
    view = HEADLINES

    def __init__(self, context: UiContext) -> None:
        super().__init__(context, id="headlines")
        self._position_by_line: list[int] = []

    @property
    def should_show(self) -> bool:
        return bool(self.rows)

    def wanted_height(self, width: int) -> int:
        """Return how many lines the findings take at this width."""
        return len(self._lines(width))

    def destination_of(self, row: Finding) -> Destination:
        """Return the evidence: a node's changes, an array's failed tasks, or the rows in question on a job's screen."""
        from jobtop.ui.panes.findings import evidence_on_job_screen, has_failed_tasks

        cluster = self.context.fleet.clusters[row.source]
        if row.kind == "node_down" and row.node is not None:
            on_node = [exactly("source", row.source), exactly("node", row.node)]
            if any(change.kind == "node" and change.id == row.node for change in cluster.changes.notable):
                return RowsOfView(BURSTS, on_node, f"changes on {row.node}")
            return RowsOfView(NODES, on_node, row.node)
        evidence = evidence_on_job_screen(row, cluster)
        if row.job is None or row.job not in cluster.jobs.by_id:
            return RowsOfView(evidence.view, evidence.filter.terms, "stuck") if evidence else self.details_of(row)
        if has_failed_tasks(row, cluster):
            return TasksOfArray(row.source, row.job, Query.of(Term("is", ("failed",))))
        return OneJob(row.source, row.job, evidence)

    def text_to_copy(self) -> str | None:
        row = self.current_row()
        return None if row is None else f"{self._subject(row)}\t{finding_text(row, self.context.fleet)}"

    def on_click(self, event: events.Click) -> None:
        event.prevent_default()
        if event.y < len(self._position_by_line):
            self.move_cursor(self._position_by_line[event.y] - self.cursor)
            self.redraw()
            if event.chain == 2:
                self.action_open()

    def draw(self, width: int, height: int) -> list[Line]:
        lines = self._lines(width)
        self._position_by_line = [position for position, _ in lines]
        return [
            [(text, f"cursor {role}") for text, role in fill(line, width)]
            if self.is_current and position == self.cursor
            else line
            for position, line in lines
        ]

    def _lines(self, width: int) -> list[tuple[int, Line]]:
        """Return each line, with the position of its finding. Findings wrap onto any spare lines."""
        most = self.app.size.height - _HEADER_AND_FOOTER_LINES if self.is_zoomed else MAX_LINES
        self.scroll_to_cursor(most)
        shown = self.rows[self.top : self.top + most]
        subjects = [self._subject(row) for row in shown]
        subject_width = min(max(map(text_width, subjects), default=0), width // 4)
        indent = _MARK_WIDTH + subject_width + _GAP
        texts = wrap_within([finding_text(row, self.context.fleet) for row in shown], width - indent, most)
        lines: list[tuple[int, Line]] = []
        for position, (row, subject, pieces) in enumerate(zip(shown, subjects, texts, strict=True), self.top):
            glyph, role = finding_mark(row)
            text_role = "muted" if row.is_past else "text"
            start: Line = [(f" {glyph} ", role), (pad(subject, subject_width) + " " * _GAP, f"bold {role}")]
            lines.append((position, [*start, (pieces[0], text_role)]))
            lines += [(position, [(" " * indent + piece, text_role)]) for piece in pieces[1:]]
        if more := len(self.rows) - self.top - len(shown):
            position, last = lines.pop()
            note: Line = [(f" +{more:,} more ", "accent")]
            lines.append((position, [*fill(last, width - line_width(note)), *note]))
        return lines

    def _subject(self, row: Finding) -> str:
        """Name a finding's job by its id and name, or by one of them where the id holds the name. Count several."""
        fleet = self.context.fleet
        job = fleet.clusters[row.source].jobs.by_id.get(row.job or "")
        name = (job and job.name) or ""
        job_id = row.job or ""
        if row.job_count > 1:
            words = [pluralize(row.job_count, "job")]
        elif name and job_id.endswith(name):
            words = [name]
        else:
            words = [job_id] if job_id.startswith(f"{name}-") else [job_id, name]
        if len(fleet.clusters) > 1 or row.job is None:
            words.insert(0, row.source)
        return sanitize(" ".join(filter(None, words)))
