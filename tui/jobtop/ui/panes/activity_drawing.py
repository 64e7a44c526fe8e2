"""Draws the activity chart: its bars, and its axis with the marks and labels."""

from collections.abc import Callable, Iterator, Sequence
from math import ceil

from msgspec import Struct

from jobtop.model.activity import Utilization
from jobtop.ui.panes.activity_range import TimeRange, format_span
from jobtop.ui.styled_text import Line, Span, merge_spans
from jobtop.views.activity_points import Point

NODE_DOWN: Span = ("✕", "bold node-down")
FAILED: Span = ("▲", "bold warning")
GAP: Span = ("░", "warning")
_MOMENT: Span = ("●", "bold warning")
_CURSOR: Span = ("│", "bold accent")
_BLOCKS = " ▁▂▃▄▅▆▇█"
_MIN_HEIGHT_FOR_LABEL_LINE = 4

PercentOf = Callable[[Utilization], float | None]
"""Reads the figure that the pane leads with: the share of nodes that are busy, or of CPUs that are allocated."""
_Label = tuple[int, str]
"""A first column, and a text."""


class ChartLayout(Struct, frozen=True):
    """What a drawing depends on, besides its points."""

    columns: int
    height: int
    scale_width: int
    rewindable_columns: int
    """How many of the last columns the history covers."""
    end_label: str
    cursor: int | None
    moment: int | None
    """The point that holds the moment on screen, if that is to be marked."""


def draw_chart(
    points: Sequence[Point], time_range: TimeRange, percent_of: PercentOf, layout: ChartLayout
) -> list[Line]:
    """Draw the bars over the axis. A point may be several columns wide, and is marked in the first."""
    first_columns = [ceil(index * layout.columns / len(points)) for index in range(len(points))]
    by_column = [points[x * len(points) // layout.columns] for x in range(layout.columns)]
    marks = {x: GAP for x, point in enumerate(by_column) if point.unseen_s}
    for x, point in zip(first_columns, points, strict=True):
        if point.failures:
            marks[x] = NODE_DOWN if point.nodes_down else FAILED
    axis = _draw_axis(marks, list(_labels(time_range, layout)), time_range, layout)
    bars = _draw_bars(by_column, percent_of, layout.height - len(axis))
    for x, mark in marks.items():
        if mark != GAP and by_column[x].unseen_s:
            bars[-1][x] = GAP
    if layout.cursor is not None:
        x = first_columns[layout.cursor]
        for line in bars:
            line[x] = _CURSOR
        axis[0][x] = (axis[0][x][0], f"reverse {axis[0][x][1]}")
    if layout.moment is not None:
        bars[0][first_columns[layout.moment]] = _MOMENT
    scale = {0: "100", len(bars) - 1: "0"} if layout.scale_width else {}
    return [
        merge_spans([(f"{scale.get(y, '')} ".rjust(layout.scale_width)[: layout.scale_width], "muted"), *line])
        for y, line in enumerate([*bars, *axis])
    ]


def _draw_bars(points: Sequence[Point], percent_of: PercentOf, height: int) -> list[Line]:
    """Draw a bar for each point, in eighths of a cell, with a span for each cell."""
    percents = (percent_of(point.usage) for point in points)
    # Idle still gets an eighth of a cell, to distinguish it from unknown.
    eighths = [None if percent is None else max(1, round(percent * height * 0.08)) for percent in percents]
    lines = []
    for level in reversed(range(height)):
        role = f"chart {100 * level // max(1, height - 1)}"
        line = []
        for point, filled in zip(points, eighths, strict=True):
            if filled is None:
                line.append(("░", "frame") if point.unseen_s else (" ", role))
            else:
                line.append((_BLOCKS[min(8, max(0, filled - 8 * level))], role))
        lines.append(line)
    return lines


def _draw_axis(
    marks: dict[int, Span], labels: Sequence[_Label], time_range: TimeRange, layout: ChartLayout
) -> list[Line]:
    """Draw the axis with its marks, thicker in the columns that the history covers, and with a span for each cell.

    The labels are on the axis where they hide no mark. If there is room, a long chart or a marked one has them below.
    """
    axis = [("─", "frame")] * (layout.columns - layout.rewindable_columns)
    axis += [("━", "muted")] * layout.rewindable_columns
    has_label_line = layout.height >= _MIN_HEIGHT_FOR_LABEL_LINE and bool(time_range.is_long or marks)
    label_line = [(" ", "muted")] * layout.columns if has_label_line else axis
    taken = set() if has_label_line else set(marks)
    for start, text in labels:
        cells = range(start, start + len(text))
        if cells.start >= 0 and cells.stop <= layout.columns and taken.isdisjoint(cells):
            with_margins = range(max(0, start - 1), min(layout.columns, cells.stop + 1))
            for x in with_margins:
                label_line[x] = (text[x - start] if x in cells else " ", "muted")
            taken.update(with_margins)
    for x, mark in marks.items():
        axis[x] = mark
    return [axis, label_line] if has_label_line else [axis]


def _labels(time_range: TimeRange, layout: ChartLayout) -> Iterator[_Label]:
    """Yield the labels of the axis, the most needed first."""
    columns = layout.columns
    yield columns - len(layout.end_label), layout.end_label
    if time_range.is_latest:
        yield 0, f"-{format_span(time_range.span_s)}"
    if time_range.is_long:
        from jobtop.ui.panes.activity_ticks import ticks

        for share, text in ticks(time_range.starts.start, time_range.starts.stop, columns):
            yield int(share * columns) - len(text) // 2, text
    elif columns >= 40:
        for third in (1, 2):
            text = f"-{time_range.span_s * (3 - third) // 180}m"
            yield (columns - len(text) - 2) * third // 3 + 1, text
