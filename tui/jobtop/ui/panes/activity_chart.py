"""The chart inside the Activity pane."""

from collections.abc import Callable, Hashable, Sequence
from math import ceil, floor

from jobtop.history.playback import Playback
from jobtop.model.activity import HISTORY_S, Utilization
from jobtop.model.cluster import Cluster
from jobtop.text.units import format_time
from jobtop.ui.styled_text import Line, merge_spans
from jobtop.views.activity import activity_series

_BLOCKS = " ▁▂▃▄▅▆▇█"
_SPANS_S = (180, 360, HISTORY_S)
"""A young session's chart covers less time, so that it is not nearly all blank."""
_SCALE_WIDTH = 4

PercentOf = Callable[[Utilization], float | None]
"""Reads the figure that the pane leads with: the share of nodes that are busy, or of CPUs that are allocated."""


class ActivityChart:
    """Draws the minutes up to the moment on screen as bars over a time axis."""

    def __init__(self, playback: Playback) -> None:
        self._playback = playback
        self._lines: list[Line] = []
        self._stamp: Hashable = None
        self._columns = range(0)
        """The columns that the bars cover."""
        self._span_s = 0

    @property
    def rewindable_s(self) -> float:
        """How far the history reaches back from the moment on screen."""
        return max(0, self._moment_shown() - self._playback.history.start)

    def moment_at(self, x: int) -> float | None:
        """Return the time that a column shows, or None if it has no bar."""
        if x not in self._columns:
            return None
        return self._moment_shown() - self._span_s * (self._columns.stop - 1 - x) / len(self._columns)

    def lines(self, clusters: Sequence[Cluster], percent_of: PercentOf, width: int, height: int) -> list[Line]:
        """Return the bars and the time axis, which are cached until a step of the chart has passed."""
        if height < 2 or width < 12:
            return []
        scale_width = _SCALE_WIDTH if height > 4 else 0
        columns = width - scale_width
        known_s = max(len(cluster.activity.by_second) for cluster in clusters)
        span_s = next((span_s for span_s in _SPANS_S if known_s <= span_s), HISTORY_S)
        # The shortest step that divides the span evenly, and gives no more points than columns.
        step_s = next(step_s for step_s in range(ceil(span_s / columns), span_s + 1) if span_s % step_s == 0)
        self._columns, self._span_s = range(scale_width, width), span_s
        rewindable_columns = min(columns, int(columns * self.rewindable_s / span_s))
        is_present = self._playback.moment is None and not self._playback.history.is_replay
        end_label = (
            "now" if is_present else format_time(max(cluster.clock.now for cluster in clusters), clusters[0].clock.now)
        )
        stamp = (
            rewindable_columns,
            end_label,
            *(cluster.leads_with for cluster in clusters),
            width,
            height,
            span_s,
            *((cluster, id(cluster.activity.by_second), floor(cluster.activity.now) // step_s) for cluster in clusters),
        )
        if stamp != self._stamp:
            points = activity_series(clusters, span_s // step_s, step_s)
            points = [points[x * len(points) // columns] for x in range(columns)]
            self._lines = [
                *_draw_bars(points, percent_of, height - 1, scale_width),
                _draw_axis(points, span_s, scale_width, rewindable_columns, end_label),
            ]
            self._stamp = stamp
        return self._lines

    def _moment_shown(self) -> float:
        return self._playback.history.end if self._playback.moment is None else self._playback.moment


def _draw_bars(points: Sequence[Utilization], percent_of: PercentOf, height: int, scale_width: int) -> list[Line]:
    """Draw a bar for each point, in eighths of a cell, beside the scale."""
    # Idle still gets an eighth of a cell, to distinguish it from unknown.
    eighths = [
        None if percent is None else max(1, round(percent * height * 0.08)) for percent in map(percent_of, points)
    ]
    lines = []
    for level in reversed(range(height)):
        role = f"chart {100 * level // max(1, height - 1)}"
        label = {0: "0", height - 1: "100"}.get(level, "")
        line = [(f"{label:>{scale_width - 1}} ", "muted")] if scale_width else []
        for point, filled in zip(points, eighths, strict=True):
            if filled is None:
                line.append(("░", "frame") if point.unseen else (" ", role))
            else:
                line.append((_BLOCKS[min(8, max(0, filled - 8 * level))], role))
        lines.append(merge_spans(line))
    return lines


def _draw_axis(
    points: Sequence[Utilization], span_s: int, scale_width: int, rewindable_columns: int, end_label: str
) -> Line:
    """Draw the time axis, thicker in the columns that the history covers."""
    cells = [("─", "frame")] * (len(points) - rewindable_columns) + [("━", "muted")] * rewindable_columns
    for third in range(4) if len(points) >= 40 else (0, 3):
        minutes = span_s * (3 - third) // 180
        past_label = f" -{minutes}m " if third else f"-{minutes}m "
        label = f" {end_label}"[: len(points)] if third == 3 else past_label
        start = (len(points) - len(label)) * third // 3
        cells[start : start + len(label)] = [(char, "muted") for char in label]
    # Even a gap too short to empty a column shows here.
    marked = (
        ("╌", "warning") if point.unseen and cell[0] in "─━ " else cell
        for point, cell in zip(points, cells, strict=True)
    )
    return [(" " * scale_width, "text"), *merge_spans(marked)]
