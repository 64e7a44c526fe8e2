"""The Activity pane."""

from collections.abc import Mapping
from operator import attrgetter

from textual import events

from jobtop.model.activity import Utilization
from jobtop.model.fleet import Fleet
from jobtop.query.terms import Query
from jobtop.text.units import format_age, format_percent
from jobtop.ui.context import UiContext
from jobtop.ui.panes.activity_chart import ActivityChart, PercentOf
from jobtop.ui.panes.base import Pane
from jobtop.ui.styled_text import Line, flow, join_lines, line_width, meter
from jobtop.ui.widgets.border import BORDER_LINES, TITLE_ONLY, Content
from jobtop.views.activity import ACTIVITY, WindowRow, instant_row, window_rows
from jobtop.views.base.columns import UNKNOWN
from jobtop.views.base.filters import selection_for
from jobtop.views.base.words import word_for

_MARGIN = 2
_MIN_LINES = 3
"""The figures, one line of bars and the time axis."""


class ActivityPane(Pane[WindowRow]):
    """How busy the nodes are: now, over each window, and as a chart. A click on the chart goes back to that time."""

    HINTS = ()
    view = ACTIVITY

    def __init__(self, context: UiContext) -> None:
        super().__init__(context, id="activity")
        self._chart = ActivityChart(context.playback)

    def text_to_copy(self) -> str:
        rows = window_rows(selection_for(self.context.fleet, self.filter))
        return "\n".join("\t".join(column.text(row) for column in self.view.columns) for row in rows)

    @classmethod
    def extra_export_rows(cls, fleet: Fleet, query: Query) -> list[WindowRow]:
        return [instant_row(selection_for(fleet, query))]

    def wanted_height(self, width: int) -> int:
        if not any(cluster.has_data("nodes") for cluster in self.clusters):
            return TITLE_ONLY
        return max(_MIN_LINES + BORDER_LINES, self.app.size.height // 5)

    def empty_message(self) -> str:
        return f"Activity needs {word_for('node', self.clusters).plural}, and none are reported."

    def title_only_note(self) -> Line:
        """Leave the reasons to the Nodes pane beside it, which has the same ones."""
        return self.problem_note(with_reason=False)

    def draw_content(self, width: int, height: int) -> Content:
        selection = selection_for(self.context.fleet, self.filter)
        note = self.problem_note(with_reason=False)
        if not any(cluster.has_data("nodes") for cluster in selection.clusters):
            return Content(self.draw_placeholder(self.empty_message(), width, height), top_note=note)
        now = instant_row(selection).usage
        leads_with_cpus = all(cluster.leads_with == "allocation" for cluster in selection.clusters)
        percent_of: PercentOf = attrgetter("cpu_percent" if leads_with_cpus else "active_percent")
        headline = [
            (UNKNOWN if (percent := percent_of(now)) is None else format_percent(percent), "bold primary"),
            (" of CPUs" if leads_with_cpus else " busy", "muted"),
        ]
        percents = {row.window: percent_of(row.usage) if row.is_covered else None for row in window_rows(selection)}
        figures = join_lines([headline, *_draw_windows(percents, decimals=1)], ("   ", "text"))
        if line_width(figures) > width:
            note = note or headline
            figures = _fit_windows(percents, width)
        chart = self._chart.lines(selection.clusters, percent_of, width, height - 1)
        nodes = word_for("node", selection.clusters).plural
        allocation = _draw_allocation(
            now, (nodes, now.active_percent) if leads_with_cpus else ("CPU", now.cpu_percent), width
        )
        rewind = self._rewind_note(width - line_width(allocation))
        return Content([figures, *chart], top_note=note, bottom_left=allocation, bottom_right=rewind)

    def on_click(self, event: events.Click) -> None:
        moment = self._chart.moment_at(event.x - _MARGIN)
        if moment is not None and 1 < event.y < self.size.height - 1:
            self.context.playback.go_to(moment)

    def _rewind_note(self, room: int) -> Line:
        rewindable_s = self._chart.rewindable_s
        note = [("━", "muted"), (f" rewinds {format_age(rewindable_s)}", "muted")]
        return note if rewindable_s >= 60 and line_width(note) + 3 <= room else []


def _draw_windows(percents: Mapping[str, float | None], *, decimals: int) -> list[Line]:
    return [
        [(f"{window} ", "muted"), (UNKNOWN, "muted") if percent is None else (f"{percent:.{decimals}f}", "text")]
        for window, percent in percents.items()
    ]


def _fit_windows(percents: Mapping[str, float | None], width: int) -> Line:
    """Draw the windows on one line, giving up the decimals, then the gaps, then the last windows."""
    for decimals, gap in ((1, 2), (0, 2), (0, 1)):
        first_line, *overflow = flow(_draw_windows(percents, decimals=decimals), width, gap)
        if not overflow:
            break
    return first_line


def _draw_allocation(now: Utilization, first: tuple[str, float | None], width: int) -> Line:
    """Draw the present figures that the headline does not give: `first`, which is a name and a percentage, and GPUs."""
    known = [(name, percent) for name, percent in (first, ("GPU", now.gpu_percent)) if percent is not None]
    meter_width = min(12, (width - 28) // max(1, len(known)) - 12)
    pieces = []
    for name, percent in known:
        bar = [*meter(percent / 100, meter_width, "primary"), (" ", "text")] if meter_width >= 5 else []
        pieces.append([(f"{name} ", "muted"), *bar, (f"{percent:.0f}%", "text")])
    label = [("allocated", "muted")] if known and width >= 32 else []
    return join_lines([label, *pieces], ("  ", "text"))
