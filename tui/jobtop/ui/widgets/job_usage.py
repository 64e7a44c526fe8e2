"""The charts of a job's CPU and memory."""

from collections.abc import Callable, Hashable, Sequence
from math import ceil, floor
from time import monotonic
from typing import ClassVar

from textual.containers import Horizontal

from jobtop.model.usage import Sample, merged
from jobtop.protocol.events import Job
from jobtop.text.units import format_age, format_size, format_time
from jobtop.ui.context import UiContext
from jobtop.ui.styled_text import Line, centre_lines, join_lines, merge_spans
from jobtop.ui.widgets.border import BorderedCanvas, Content
from jobtop.views.base.columns import Entry
from jobtop.views.job_usage import Allowance, UsageOverTime, usage_over_time

_BLOCKS = " ▁▂▃▄▅▆▇█"
_SCALE_WIDTH = 6
"""The longest label, such as `23.5G`, and a space."""
_SPANS_S = tuple(60 * minutes for minutes in (1, 2, 3, 5, 10, 15, 20, 30, 45, 60, 120, 180, 240, 360, 480, 720))
"""What a running job's chart may cover. Past these, it is whole days."""
_DAY_S = 86400
_COST_FACTOR = 50
"""Summing a large job's processes takes time, so the next sum waits this many times as long."""
_NEGLIGIBLE_S = 0.002


class JobUsageCharts(Horizontal):
    """One job's CPU and memory over time, side by side."""

    def __init__(self, context: UiContext) -> None:
        self._charts = (_CpuChart(context, id="cpu-chart"), _MemoryChart(context, id="memory-chart"))
        super().__init__(*self._charts, id="usage")
        self.usage: UsageOverTime | None = None
        """None while there is nothing to chart."""
        self._read_for: Hashable = None
        self._next_read_at = 0.0

    def show_job(self, entry: Entry[Job] | None) -> None:
        """Bring the charts up to date with a job's record."""
        started = monotonic()
        jobs = entry.cluster.jobs if entry else None
        version = None if jobs is None else (id(jobs), jobs.version, jobs.processes.version, jobs.usage.version)
        if version != self._read_for and started >= self._next_read_at:
            self.usage, self._read_for = usage_over_time(entry) if entry else None, version
            cost_s = monotonic() - started
            self._next_read_at = started + cost_s * _COST_FACTOR if cost_s > _NEGLIGIBLE_S else 0
        for chart in self._charts:
            chart.show(self.usage, entry.cluster.clock.now if entry else 0)


class _Chart(BorderedCanvas):
    """Bars for one resource, under dashed lines at what was asked for and at the limit."""

    can_focus = False
    OVERALL: ClassVar[str]
    """The word for what merging all the samples gives."""

    def __init__(self, context: UiContext, *, id: str) -> None:
        super().__init__(context, id=id)
        self._usage: UsageOverTime | None = None
        self._now = 0.0

    def value_of(self, sample: Sample) -> float | None:
        raise NotImplementedError

    def format(self, value: float) -> str:
        raise NotImplementedError

    def allowance(self, usage: UsageOverTime) -> Allowance:
        raise NotImplementedError

    @property
    def has_focus_border(self) -> bool:
        return False

    def show(self, usage: UsageOverTime | None, now: float) -> None:
        is_new, self._usage, self._now = usage != self._usage, usage, now
        if is_new:
            self.redraw()

    def present_value(self, unit: str = "") -> Line:
        """Draw the present figure, as a lower bound if it is partial."""
        usage = self._usage
        if usage is None or usage.ended is not None or (value := self.value_of(usage.samples[-1])) is None:
            return []
        bound = "≥" if usage.samples[-1].is_partial else ""
        return [(f" {bound}{self.format(value)}", "bold primary"), (unit, "muted")]

    def draw_content(self, width: int, height: int) -> Content:
        if (usage := self._usage) is None or width <= _SCALE_WIDTH:
            return Content([])
        asked, limit = self.allowance(usage)
        marks = {"asked": asked, "limit": limit}
        note = join_lines([(f"{name} ", "muted"), (self.format(mark), "text")] for name, mark in marks.items() if mark)
        edges, period = self._time_axis(usage, width - _SCALE_WIDTH)
        columns = usage.between(edges)
        # A moment longer, so that a first sample counts at once.
        overall = self.value_of(merged(usage.samples, usage.ended or max(self._now, usage.samples[-1].time) + 0.001))
        if overall is None:
            return Content(centre_lines([[("not reported", "muted")]], width, height), top_note=note)
        values = [self.value_of(column) for column in columns]
        is_partial = [column.is_partial and value is not None for column, value in zip(columns, values, strict=True)]
        summary = [(f"{self.OVERALL} ", "muted"), (self.format(overall), "text")]
        return Content(
            _draw_bars(values, is_partial, self.allowance(usage), height, self.format),
            top_note=note,
            bottom_left=join_lines([[(period, "muted")], summary]),
            bottom_right=[("dim: partial", "muted")] if any(is_partial) else [],
        )

    def _time_axis(self, usage: UsageOverTime, columns: int) -> tuple[list[float], str]:
        """Return the times at the columns' edges, and the period in words."""
        start = usage.samples[0].time
        if usage.ended is not None:
            edges = [start + (usage.ended - start) * column / columns for column in range(columns + 1)]
            return edges, f"{format_age(max(1, usage.ended - start))} to {format_time(usage.ended, self._now)}"
        now = max(self._now, usage.samples[-1].time) + 0.001
        # The newest column is not yet whole.
        needed_s = (now - start) * columns / max(1, columns - 1)
        span_s = next((span_s for span_s in _SPANS_S if span_s >= needed_s), _DAY_S * ceil(needed_s / _DAY_S))
        # On whole steps, so that the bars keep their shape as they move.
        step_s = span_s / columns
        first = ceil(now / step_s) - columns
        return [min(now, (first + column) * step_s) for column in range(columns + 1)], f"last {_format_span(span_s)}"


class _CpuChart(_Chart):
    OVERALL = "mean"

    def heading(self) -> Line:
        return [("CPU", "bold text"), *self.present_value(" cores")]

    def value_of(self, sample: Sample) -> float | None:
        return None if sample.cpu_percent is None else sample.cpu_percent / 100

    def format(self, value: float) -> str:
        decimals = 2 if value < 1 else 1 if value < 100 else 0
        return f"{round(value, decimals):g}" if value < 9999.5 else f"{value / 1000:.0f}k"

    def allowance(self, usage: UsageOverTime) -> Allowance:
        return usage.cores


class _MemoryChart(_Chart):
    OVERALL = "peak"

    def heading(self) -> Line:
        title = "Memory with cache" if self._usage and self._usage.includes_cache else "Memory"
        return [(title, "bold text"), *self.present_value()]

    def value_of(self, sample: Sample) -> float | None:
        return sample.rss_bytes

    def format(self, value: float) -> str:
        return format_size(value)

    def allowance(self, usage: UsageOverTime) -> Allowance:
        return usage.memory_bytes


def _format_span(span_s: int) -> str:
    unit_s, unit = next(each for each in ((_DAY_S, "d"), (3600, "h"), (60, "m")) if span_s % each[0] == 0)
    return f"{span_s // unit_s}{unit}"


def _value_of_a_line(peak: float, mark: float | None, height: int) -> float:
    """Choose the scale: the largest bars that fit, with the mark in the middle of a line, where its dashes are."""
    scales = (mark / (level + 0.5) for level in reversed(range(height))) if mark else ()
    return next((scale for scale in scales if scale * height >= peak), peak / height) or 1


def _draw_bars(
    values: Sequence[float | None],
    is_partial: Sequence[bool],
    allowance: Allowance,
    height: int,
    format_value: Callable[[float], str],
) -> list[Line]:
    """Draw a bar for each value, in eighths of a cell, beside the scale."""
    peak = max(filter(None, values), default=0)
    scale = _value_of_a_line(peak, max(filter(None, allowance), default=None), height)
    marks = {
        floor(mark / scale): (mark, role) for mark, role in zip(allowance, ("muted", "warning"), strict=True) if mark
    }
    # Zero still gets an eighth of a cell, to distinguish it from unknown.
    eighths = [0 if value is None else max(1, round(8 * value / scale)) for value in values]
    lines = []
    for level in reversed(range(height)):
        mark, mark_role = marks.get(level, (None, "muted"))
        label = mark or (scale * height if level == height - 1 and peak else None)
        line = [(f"{format_value(label) if label else '':>{_SCALE_WIDTH - 1}} ", mark_role)]
        bar_role = f"chart {100 * level // max(1, height - 1)}"
        for filled, is_dim in zip(eighths, is_partial, strict=True):
            if filled > 8 * level:
                line.append((_BLOCKS[min(8, filled - 8 * level)], "frame" if is_dim else bar_role))
            else:
                line.append(("╌" if mark else " ", mark_role))
        lines.append(merge_spans(line))
    return lines
