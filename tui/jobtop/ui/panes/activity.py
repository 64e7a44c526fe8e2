"""The Activity pane."""

from collections.abc import Mapping
from operator import attrgetter
from typing import ClassVar

from textual import events
from textual.binding import BindingType

from jobtop.model.activity import Utilization
from jobtop.model.changes import FailureCount
from jobtop.model.fleet import Fleet
from jobtop.query.terms import Query
from jobtop.text.units import format_age, format_percent
from jobtop.ui.bindings import bind
from jobtop.ui.context import UiContext
from jobtop.ui.destinations import Navigate, PastMoment
from jobtop.ui.panes.activity_chart import ActivityChart, clusters_with_nodes
from jobtop.ui.panes.activity_drawing import PercentOf
from jobtop.ui.panes.activity_range import format_span
from jobtop.ui.panes.base import Pane, ShowMessage
from jobtop.ui.styled_text import Line, flow, join_lines, line_width, meter
from jobtop.ui.widgets.border import BORDER_LINES, TITLE_ONLY, Content
from jobtop.views.activity import ACTIVITY, WindowRow, instant_row, window_rows
from jobtop.views.activity_points import Point, main_failure
from jobtop.views.base.columns import UNKNOWN
from jobtop.views.base.filters import selection_for
from jobtop.views.base.words import word_for

_MARGIN = 2
_TOP_EDGE_GAPS = 6
_HEADLINE_GAPS = 3
_MIN_LINES = 3
"""The figures, one line of bars and the time axis."""
_MIN_LONG_LINES = 5
"""The figures, two lines of bars, the axis with its marks, and the times."""
_RELATED_FAILURES_S = 10
"""Failures this soon after a point's main one are taken to belong with it, as a node's jobs do."""


class ActivityPane(Pane[WindowRow]):
    """How busy the nodes are: now, over each window, and as a chart. Choosing a point of that goes to its time."""

    BINDINGS: ClassVar[list[BindingType]] = bind("left", "right", "next_trouble", "previous_trouble")
    HINTS = ()
    LEADING_HINTS = (
        ("up down", "zoom"),
        ("left right", "time"),
        ("previous_trouble next_trouble", "mark"),
        ("open", "go"),
    )
    view = ACTIVITY

    def __init__(self, context: UiContext) -> None:
        super().__init__(context, id="activity")
        self._chart = ActivityChart(context)

    def text_to_copy(self) -> str:
        rows = window_rows(selection_for(self.context.fleet, self.filter))
        return "\n".join("\t".join(column.text(row) for column in self.view.columns) for row in rows)

    @classmethod
    def extra_export_rows(cls, fleet: Fleet, query: Query) -> list[WindowRow]:
        return [instant_row(selection_for(fleet, query))]

    def wanted_height(self, width: int) -> int:
        if not self._has_nodes:
            return self.empty_height(width) if self.is_current else TITLE_ONLY
        lines = _MIN_LONG_LINES if self._chart.range.is_long else _MIN_LINES
        return max(lines + BORDER_LINES, self.app.size.height // 5)

    def title_only_note(self) -> Line:
        """Leave the reasons to the Nodes pane beside it, which has the same ones."""
        return self.problem_note(with_reason=False) or self.folded_summary()

    def draw_content(self, width: int, height: int) -> Content:
        selection = selection_for(self.context.fleet, self.filter)
        note = self.problem_note(with_reason=False)
        if not self.is_current:
            self._chart.cursor = None
        if not self._has_nodes:
            self._chart.clear()
            lines = self.draw_placeholder(width, height)
            # A problem that would be cut here is whole in the wider Nodes pane.
            return Content(lines if len(lines) <= height else [], top_note=note)
        now = instant_row(selection).usage
        clusters = selection.clusters or clusters_with_nodes(self.context.live_fleet, self.filter)
        leads_with_cpus = all(cluster.leads_with == "allocation" for cluster in clusters)
        percent_of: PercentOf = attrgetter("cpu_percent" if leads_with_cpus else "active_percent")
        nodes = word_for("node", selection.clusters).plural
        measure = " of CPUs" if leads_with_cpus else f" of {nodes}"
        figure_name = measure if leads_with_cpus else f"{measure} busy"
        percent = percent_of(now)
        headline = [(UNKNOWN if percent is None else format_percent(percent), "bold primary"), (figure_name, "muted")]
        percents = {row.window: percent_of(row.usage) if row.is_covered else None for row in window_rows(selection)}
        figures = join_lines([headline, *_draw_windows(percents, decimals=1)], ("   ", "text"))
        if line_width(figures) > width:
            note = note or self._fit_headline(percent, measure, figure_name, width)
            figures = _fit_windows(percents, width)
        chart = self._chart.lines(self.filter, percent_of, width, height - 1)
        allocation = _draw_allocation(
            now, (nodes, now.active_percent) if leads_with_cpus else ("CPU", now.cpu_percent), width
        )
        rewind = self._rewind_note(width - line_width(allocation))
        content = Content([figures, *chart], top_note=note, bottom_left=allocation, bottom_right=rewind)
        if self._chart.cursor is None and not any(point.is_marked for point in self._chart.points):
            return content
        return self._with_marks_in_words(content, percent_of, figure_name, width)

    def _fit_headline(self, percent: float | None, measure: str, figure_name: str, width: int) -> Line:
        """Draw the present figure for the top edge, giving up all but what it is a share of."""
        exact, rounded = (UNKNOWN, UNKNOWN) if percent is None else (format_percent(percent), f"{percent:.0f}%")
        choices = [
            [(figure, "bold primary"), (name, "muted")]
            for figure, name in ((exact, figure_name), (exact, measure), (rounded, measure))
        ]
        room = width - line_width(self.heading()) - _HEADLINE_GAPS
        return next((line for line in choices if line_width(line) <= room), choices[-1])

    def zoom(self, steps: int) -> None:
        """Show a longer span, or a shorter one if negative."""
        if not self._chart.zoom(steps) and steps > 0:
            self.post_message(ShowMessage("Activity already shows all the past that is known"))
        self.redraw()

    def move(self, lines: int) -> None:
        self.zoom(1 if lines < 0 else -1)

    def action_top(self) -> None:
        self._chart.move_to_edge(0)
        self.redraw()

    def action_bottom(self) -> None:
        self._chart.move_to_edge(-1)
        self.redraw()

    def action_left(self) -> None:
        self._chart.move_cursor(-1)
        self.redraw()

    def action_right(self) -> None:
        self._chart.move_cursor(1)
        self.redraw()

    def action_next_trouble(self) -> None:
        self._move_to_mark(1, where="later")

    def action_previous_trouble(self) -> None:
        self._move_to_mark(-1, where="earlier")

    def action_open(self) -> None:
        if (point := self._chart.cursor_point) is None:
            self.action_left()
        else:
            self._go_to(point)

    def on_click(self, event: events.Click) -> None:
        point = self._chart.point_in_column(event.x - _MARGIN)
        if point is not None and 1 < event.y < self.size.height - 1:
            self._chart.point_at(point)
            self._go_to(point)

    def _move_to_mark(self, direction: int, *, where: str) -> None:
        if not self._chart.move_to_mark(direction) and self._chart.points:
            span, key = format_span(self._chart.range.span_s), self.context.key_label("up")
            advice = f"; {key} zooms out" if self._chart.span_s < self._chart.longest_span_s else ""
            self.post_message(ShowMessage(f"No {where} mark in this {span}{advice}"))
        self.redraw()

    def _go_to(self, point: Point) -> None:
        """Go to just after what failed in a point, or else to its gap or its start."""
        if (main := main_failure(point)) is None:
            time, start = self._chart.time_of(point), self.context.playback.start
            destination = PastMoment(max(time, start) if start < point.end else time)
        else:
            related = (each for each in point.failures if each.source == main.source)
            last = max(
                (each for each in related if each.time <= main.time + _RELATED_FAILURES_S), key=attrgetter("time")
            )
            # A count has the time at which its minute starts.
            time = last.time + 60 if isinstance(last.record, FailureCount) else last.time
            destination = PastMoment(time, last.source, last.record)
        self.post_message(Navigate(destination))

    def _with_marks_in_words(self, content: Content, percent_of: PercentOf, figure_name: str, width: int) -> Content:
        """Add the readout of the point under the cursor, in place of the present figures, or else the legend."""
        from jobtop.ui.panes.activity_readout import draw_failure, draw_legend, draw_point

        if (point := self._chart.cursor_point) is not None:
            readout = draw_point(point, percent_of(point.usage), figure_name, self.context.playback.history.end, width)
            content = content._replace(body=[readout, *content.body[1:]])
            if failure := main_failure(point):
                others = point.nodes_down + point.jobs_failed - (failure.nodes or failure.jobs)
                what = draw_failure(failure, others, width, names_source=len(self.clusters) > 1)
                return content._replace(bottom_left=what, bottom_right=None)
        note, process = content.top_note or [], word_for("process", self.clusters)
        room = width - line_width(self.heading()) - line_width(note) - _TOP_EDGE_GAPS
        if legend := draw_legend(self._chart.points, process, room):
            return content._replace(top_note=join_lines([legend, note]))
        if self.is_current and (legend := draw_legend(self._chart.points, process, width)):
            return content._replace(bottom_left=legend, bottom_right=None)
        return content

    @property
    def _has_nodes(self) -> bool:
        """Whether there is a chart. A long one stays even if the screen shows a moment before the first nodes."""
        fleet = self.context.live_fleet if self._chart.range.is_long else self.context.fleet
        return bool(clusters_with_nodes(fleet, self.filter))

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
