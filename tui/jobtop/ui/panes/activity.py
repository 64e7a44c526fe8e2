"""The Activity pane."""

from operator import attrgetter

from textual import events

from jobtop.model.activity import Utilization
from jobtop.model.fleet import Fleet
from jobtop.query.terms import Query
from jobtop.text.units import format_age
from jobtop.ui.context import UiContext
from jobtop.ui.panes.activity_chart import ActivityChart, PercentOf
from jobtop.ui.panes.base import Pane
from jobtop.ui.styled_text import Line, join_lines, line_width, meter
from jobtop.ui.widgets.border import Content
from jobtop.views.activity import ACTIVITY, WindowRow, instant_row, window_rows
from jobtop.views.base.columns import UNKNOWN
from jobtop.views.base.filters import selection_for

_MARGIN = 2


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

    def draw_content(self, width: int, height: int) -> Content:
        selection = selection_for(self.context.fleet, self.filter)
        note = self.problem_note(with_reason=False)
        if not any(cluster.has_data("nodes") for cluster in selection.clusters):
            return Content(
                self.draw_placeholder("Activity needs nodes, and none are reported.", width, height), top_note=note
            )
        now = instant_row(selection).usage
        leads_with_cpus = all(cluster.leads_with == "allocation" for cluster in selection.clusters)
        percent_of: PercentOf = attrgetter("cpu_percent" if leads_with_cpus else "active_percent")
        headline = [
            (_format_percent(percent_of(now), "%"), "bold primary"),
            (" of CPUs" if leads_with_cpus else " busy", "muted"),
        ]
        windows = [
            [(f"{row.window} ", "muted"), (_format_percent(percent_of(row.usage)), "text")]
            for row in window_rows(selection)
        ]
        figures = [join_lines([headline, *windows], ("   ", "text"))]
        if line_width(figures[0]) > width:
            note = note or headline
            figures = [join_lines(windows, (" ", "text"))]
        if line_width(figures[0]) > width:
            figures = [join_lines(pair, ("  ", "text")) for pair in (windows[:2], windows[2:])]
        chart = self._chart.lines(selection.clusters, percent_of, width, height - len(figures))
        allocation = _draw_allocation(now, width, leads_with_cpus=leads_with_cpus)
        rewind = self._rewind_note(width - line_width(allocation))
        return Content([*figures, *chart], top_note=note, bottom_left=allocation, bottom_right=rewind)

    def on_click(self, event: events.Click) -> None:
        moment = self._chart.moment_at(event.x - _MARGIN)
        if moment is not None and 1 < event.y < self.size.height - 1:
            self.context.playback.go_to(moment)

    def _rewind_note(self, room: int) -> Line:
        rewindable_s = self._chart.rewindable_s
        note = [("━", "muted"), (f" rewinds {format_age(rewindable_s)}", "muted")]
        return note if rewindable_s >= 60 and line_width(note) + 3 <= room else []


def _format_percent(percent: float | None, suffix: str = "") -> str:
    return UNKNOWN if percent is None else f"{percent:.1f}{suffix}"


def _draw_allocation(now: Utilization, width: int, *, leads_with_cpus: bool) -> Line:
    """Draw the present figures that the headline does not give."""
    first = ("nodes", now.active_percent) if leads_with_cpus else ("CPU", now.cpu_percent)
    known = [(name, percent) for name, percent in (first, ("GPU", now.gpu_percent)) if percent is not None]
    meter_width = min(12, (width - 28) // max(1, len(known)) - 12)
    pieces = []
    for name, percent in known:
        bar = [*meter(percent / 100, meter_width, "primary"), (" ", "text")] if meter_width >= 5 else []
        pieces.append([(f"{name} ", "muted"), *bar, (f"{percent:.0f}%", "text")])
    label = [("allocated", "muted")] if known and width >= 32 else []
    return join_lines([label, *pieces], ("  ", "text"))
