"""The Activity pane: the windows, a chart, and allocation."""

from collections.abc import Callable, Hashable, Sequence
from math import ceil, floor
from operator import attrgetter

from textual import events

from jobtop.model.activity import HISTORY_S, Utilization, sum_utilization
from jobtop.model.cluster import Cluster
from jobtop.model.fleet import Fleet
from jobtop.query.terms import Query
from jobtop.text.units import format_age, format_time
from jobtop.ui.context import UiContext
from jobtop.ui.lines import Line, join_lines, line_width, merge_spans, meter
from jobtop.ui.panes.base import Pane
from jobtop.ui.widgets.border import Content
from jobtop.views.activity import ACTIVITY, WindowRow, activity_series, current_row, window_rows
from jobtop.views.base.columns import UNKNOWN
from jobtop.views.base.filters import selection_for

_BLOCKS = " ▁▂▃▄▅▆▇█"
_SPANS_S = (180, 360, HISTORY_S)
"""A young session's chart covers less time, so that it is not nearly all blank."""
_SCALE_WIDTH = 4
_MARGIN = 2

Figure = Callable[[Utilization], float | None]


class ActivityPane(Pane[WindowRow]):
    HINTS = ()
    view = ACTIVITY

    def __init__(self, context: UiContext) -> None:
        super().__init__(context, id="activity")
        self._chart: list[Line] = []
        self._chart_stamp: Hashable = None
        self._columns = range(0)
        self._span_s = 0

    def text_to_copy(self) -> str:
        rows = window_rows(selection_for(self.context.fleet, self.filter))
        return "\n".join("\t".join(column.text(row) for column in self.view.columns) for row in rows)

    @classmethod
    def extra_export_rows(cls, fleet: Fleet, query: Query) -> list[WindowRow]:
        return [current_row(selection_for(fleet, query))]

    def draw_content(self, width: int, height: int) -> Content:
        focus = selection_for(self.context.fleet, self.filter)
        note = self.problem_note(with_reason=False)
        if not any(cluster.has_data("nodes") for cluster in focus.clusters):
            return Content(self.draw_placeholder("Activity needs nodes, and none are reported.", width, height), note)
        now = sum_utilization(cluster.usage for cluster in focus.clusters)
        is_of_cpus = all(cluster.leads_with == "allocation" for cluster in focus.clusters)
        figure: Figure = attrgetter("cpu_percent" if is_of_cpus else "active_percent")
        headline = [
            (_format_percent(figure(now), "%"), "bold primary"),
            (" of CPUs" if is_of_cpus else " busy", "muted"),
        ]
        windows = [
            [(f"{row.window} ", "muted"), (_format_percent(figure(row.usage)), "text")] for row in window_rows(focus)
        ]
        figures = [join_lines([headline, *windows], ("   ", "text"))]
        if line_width(figures[0]) > width:
            note = note or headline
            figures = [join_lines(windows, (" ", "text"))]
        if line_width(figures[0]) > width:
            figures = [join_lines(pair, ("  ", "text")) for pair in (windows[:2], windows[2:])]
        chart = self._chart_lines(focus.clusters, figure, width, height - len(figures))
        others = _draw_allocation(now, width, is_of_cpus)
        return Content([*figures, *chart], note, others, self._rewind_note(width - line_width(others)))

    def on_click(self, event: events.Click) -> None:
        x = event.x - _MARGIN
        if x in self._columns and 1 < event.y < self.size.height - 1:
            travel = self.context.playback
            back_s = self._span_s * (self._columns.stop - 1 - x) / len(self._columns)
            travel.go_to((travel.history.end if travel.moment is None else travel.moment) - back_s)

    def _rewindable_s(self) -> float:
        travel = self.context.playback
        return max(0, (travel.history.end if travel.moment is None else travel.moment) - travel.history.start)

    def _rewind_note(self, room: int) -> Line:
        reach_s = self._rewindable_s()
        note = [("━", "muted"), (f" rewinds {format_age(reach_s)}", "muted")]
        return note if reach_s >= 60 and line_width(note) + 3 <= room else []

    def _chart_lines(self, clusters: Sequence[Cluster], figure: Figure, width: int, height: int) -> list[Line]:
        if height < 2 or width < 12:
            return []
        scale_width = _SCALE_WIDTH if height > 4 else 0
        columns = width - scale_width
        known_s = max(len(cluster.activity.by_second) for cluster in clusters)
        span_s = next((span_s for span_s in _SPANS_S if known_s <= span_s), HISTORY_S)
        step_s = next(step_s for step_s in range(ceil(span_s / columns), span_s + 1) if span_s % step_s == 0)
        self._columns, self._span_s = range(scale_width, width), span_s
        reach = min(columns, int(columns * self._rewindable_s() / span_s))
        is_present = self.context.playback.moment is None and not self.context.playback.history.is_replay
        end = "now" if is_present else format_time(max(c.clock.now for c in clusters), clusters[0].clock.now)
        stamp = (
            reach,
            end,
            *(c.leads_with for c in clusters),
            width,
            height,
            span_s,
            *((c, id(c.activity.by_second), floor(c.activity.now) // step_s) for c in clusters),
        )
        if stamp != self._chart_stamp:
            points = activity_series(clusters, span_s // step_s, step_s)
            points = [points[x * len(points) // columns] for x in range(columns)]
            self._chart = [
                *_draw_bars(points, figure, height - 1, scale_width),
                _draw_axis(points, span_s, scale_width, reach, end),
            ]
            self._chart_stamp = stamp
        return self._chart


def _format_percent(percent: float | None, suffix: str = "") -> str:
    return UNKNOWN if percent is None else f"{percent:.1f}{suffix}"


def _draw_bars(points: Sequence[Utilization], figure: Figure, height: int, scale_width: int) -> list[Line]:
    # Idle still gets an eighth of a cell, to tell it from unknown.
    eighths = [None if percent is None else max(1, round(percent * height * 0.08)) for percent in map(figure, points)]
    lines = []
    for level in reversed(range(height)):
        role = f"chart {100 * level // max(1, height - 1)}"
        label = "100" if level == height - 1 else "0" if level == 0 else ""
        line = [(f"{label:>{scale_width - 1}} ", "muted")] if scale_width else []
        for point, filled in zip(points, eighths, strict=True):
            if filled is None:
                line.append(("░", "frame") if point.unseen else (" ", role))
            else:
                line.append((_BLOCKS[min(8, max(0, filled - 8 * level))], role))
        lines.append(merge_spans(line))
    return lines


def _draw_axis(points: Sequence[Utilization], span_s: int, scale_width: int, reach: int, end: str) -> Line:
    """`reach` is how many columns the history covers."""
    cells = [("─", "frame")] * (len(points) - reach) + [("━", "muted")] * reach
    for third in range(4) if len(points) >= 40 else (0, 3):
        minutes = span_s * (3 - third) // 180
        label = f" {end}"[: len(points)] if third == 3 else f"{' ' * bool(third)}-{minutes}m "
        start = (len(points) - len(label)) * third // 3
        cells[start : start + len(label)] = [(char, "muted") for char in label]
    # Even a gap too short to empty a column shows here.
    marked = (
        ("╌", "warning") if point.unseen and cell[0] in "─━ " else cell
        for point, cell in zip(points, cells, strict=True)
    )
    return [(" " * scale_width, "text"), *merge_spans(marked)]


def _draw_allocation(now: Utilization, width: int, is_of_cpus: bool) -> Line:
    """Show the figures that the headline does not."""
    first = ("nodes", now.active_percent) if is_of_cpus else ("CPU", now.cpu_percent)
    known = [(name, percent) for name, percent in (first, ("GPU", now.gpu_percent)) if percent is not None]
    meter_width = min(12, (width - 28) // max(1, len(known)) - 12)
    parts = [
        [
            (f"{name} ", "muted"),
            *([*meter(percent / 100, meter_width, "primary"), (" ", "text")] if meter_width >= 5 else []),
            (f"{percent:.0f}%", "text"),
        ]
        for name, percent in known
    ]
    label = [("allocated", "muted")] if known and width >= 32 else []
    return join_lines([label, *parts], ("  ", "text"))
