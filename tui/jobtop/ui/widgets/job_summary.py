"""The lines at the top of a job's screen."""

from jobtop.protocol.events import FINISHED_JOB_STATES, Job
from jobtop.protocol.requests import LoadJobs, name_of
from jobtop.text.sanitize import sanitize
from jobtop.text.units import format_time
from jobtop.ui.context import UiContext
from jobtop.ui.glyphs import job_mark
from jobtop.ui.styled_text import Line, flow, join_lines, meter, shorten
from jobtop.ui.widgets.canvas import Canvas
from jobtop.views.base.columns import TIME, UNKNOWN, Entry
from jobtop.views.efficiency import efficiency_of
from jobtop.views.jobs import EFFICIENCY_COLUMNS, JOBS, describe_efficiency, done_percent
from jobtop.views.vocabulary import own_headings

_IN_HEADLINE = ("source", "id", "name", "state", "detail", "reason", "exit", "progress")
_IN_PROGRESS = ("work_total", "work_done", "work_error")
"""The headline's progress already gives these."""
_SHOWN_ELSEWHERE = (*_IN_HEADLINE, *_IN_PROGRESS, *(column.id for column in EFFICIENCY_COLUMNS))


def shows_efficiency(entry: Entry[Job] | None) -> bool:
    """Return whether a job's summary has a line for its efficiency: it is known, or its source should know it."""
    if entry is None:
        return False
    job, efficiency = entry.record, efficiency_of(entry)
    is_expected = job.state in FINISHED_JOB_STATES and job.started and name_of(LoadJobs) in entry.cluster.accepts
    return bool(is_expected) or efficiency.cpu is not None or efficiency.memory is not None


class JobSummary(Canvas):
    """One job's state and progress in a headline, and its other known fields below."""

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
        texts = _known_fields(entry, width)
        rest = [column for column in JOBS.columns if column.id in texts and column.id not in _SHOWN_ELSEWHERE]
        if "gpu_percent" in texts and not shows_efficiency(entry):
            rest.append(JOBS.column("gpu_percent"))
        rest.sort(key=lambda column: column.priority)
        headings = {column.id: column.title for column in rest} | own_headings(JOBS, self.context.fleet, [cluster])
        fields = ([(f"{headings[column.id].lower()} ", "muted"), (texts[column.id], "text")] for column in rest)
        headline = [(" ", "text"), *_draw_headline(entry, texts, width)]
        lines = [*([_draw_efficiency(entry)] if shows_efficiency(entry) else []), *flow(fields, width - 4)]
        return [headline, *([("   ", "text"), *line] for line in lines)]


def _draw_efficiency(entry: Entry[Job]) -> Line:
    """Draw each resource's efficiency. Where it is unknown, the source's note may say why."""
    figures = describe_efficiency(entry)
    pieces = [[(f"{name} ", "muted"), (text, "muted" if text == UNKNOWN else "bold text")] for name, text in figures]
    if figures[0][1] == UNKNOWN and (note := entry.cluster.notes.get("jobs")):
        pieces.append([(sanitize(note), "warning")])
    return join_lines([[("efficiency", "muted")], *pieces], ("  ", "text"))


def _known_fields(entry: Entry[Job], width: int) -> dict[str, str]:
    """Return the text of each known field, cut so that none pushes the state or the reason off the screen."""
    texts = {}
    for column in JOBS.columns:
        if (value := column.value(entry)) is not None:
            text = format_time(value, entry.cluster.clock.now) if column.unit is TIME else column.text(entry)
            texts[column.id] = shorten(text, width // (2 if column.id in ("reason", "labels") else 4))
    if texts.get("detail", "").lower() == texts.get("state"):
        del texts["detail"]
    return texts


def _draw_headline(entry: Entry[Job], texts: dict[str, str], width: int) -> Line:
    glyph, state_role = job_mark(entry)
    pieces = [[(f"{glyph} ", state_role), (texts["id"], "bold text")]]
    roles = {"name": "bold text", "state": state_role, "detail": "warning", "reason": "warning"}
    pieces += [[(texts[field], role)] for field, role in roles.items() if field in texts]
    if "exit" in texts:
        pieces.append([("exit ", "muted"), (texts["exit"], "text")])
    if (percent := done_percent(entry)) is not None:
        pieces.append(meter(percent / 100, 10 if width < 120 else 24, "primary"))
    if "progress" in texts:
        pieces.append([(texts["progress"], "text"), (" done", "muted")])
    return join_lines(pieces, ("  ", "text"))
