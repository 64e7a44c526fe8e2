"""The lines at the top of a job's screen."""

from jobtop.text.units import format_time
from jobtop.ui.context import UiContext
from jobtop.ui.glyphs import JOB_GLYPHS
from jobtop.ui.lines import Line, flow, join_lines, meter, shorten
from jobtop.ui.widgets.canvas import Canvas
from jobtop.views.base.columns import TIME, Entry
from jobtop.views.jobs import JOBS, done_percent

_IN_HEADLINE = ("source", "id", "name", "state", "detail", "reason", "exit", "progress")
_IN_PROGRESS = ("work_total", "work_done", "work_error")


class JobSummary(Canvas):
    def __init__(self, context: UiContext, source: str, job_id: str) -> None:
        super().__init__(context, id="summary")
        self._source = source
        self._job_id = job_id

    def draw(self, width: int, height: int) -> list[Line]:
        cluster = self.context.fleet.clusters.get(self._source)
        job = cluster.jobs.by_id.get(self._job_id) if cluster else None
        if cluster is None or job is None:
            is_past = self.context.playback.moment is not None
            why = "did not report this job then" if is_past else "does not report this job, or has removed it"
            return [[(f" The source {why}.", "warning")]]
        entry = Entry(cluster, job)
        texts = {
            column.id: format_time(value, cluster.clock.now) if column.unit is TIME else column.text(entry)
            for column in JOBS.columns
            if (value := column.value(entry)) is not None
        }
        # No one long text may push the state or the reason off the screen.
        texts = {field: shorten(text, width // (2 if field == "reason" else 4)) for field, text in texts.items()}
        glyph, role = JOB_GLYPHS[job.state]
        percent = done_percent(entry)
        headline = [
            [(f"{glyph} ", role), (texts["id"], "bold text")],
            *([(texts[field], look)] for field, look in (("name", "bold text"), ("state", role)) if field in texts),
            *([(texts[field], "warning")] for field in ("detail", "reason") if field in texts),
            [("exit ", "muted"), (texts["exit"], "text")] if "exit" in texts else [],
            [] if percent is None else meter(percent / 100, 10 if width < 120 else 24, "primary"),
            [(texts["progress"], "text"), (" done", "muted")] if "progress" in texts else [],
        ]
        rest = [c for c in JOBS.columns if c.id in texts and c.id not in _IN_HEADLINE + _IN_PROGRESS]
        rest.sort(key=lambda column: column.priority)
        fields = ([(f"{column.title.lower()} ", "muted"), (texts[column.id], "text")] for column in rest)
        first = [(" ", "text"), *join_lines(headline, ("  ", "text"))]
        return [first, *([("   ", "text"), *line] for line in flow(fields, width - 4))]
