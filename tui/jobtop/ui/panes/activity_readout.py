"""Puts the activity chart's marks, and the point under its cursor, into words."""

from collections.abc import Sequence

from jobtop.model.changes import FailureCount
from jobtop.text.plurals import pluralize
from jobtop.text.sanitize import sanitize
from jobtop.text.units import format_age, format_time
from jobtop.ui.panes.activity_drawing import FAILED, GAP, NODE_DOWN
from jobtop.ui.styled_text import Line, Span, join_lines, line_width
from jobtop.views.activity_failures import Failure
from jobtop.views.activity_points import Point
from jobtop.views.base.columns import UNKNOWN
from jobtop.views.base.words import Noun

_SPACE = (" ", "text")
_TWO_SPACES = ("  ", "text")
_INTERRUPTION = ("interruption", "interruptions")
_DATE_AFTER_S = 20 * 3600
"""A time of day that is older than this could be taken for today's."""


def draw_legend(points: Sequence[Point], process: Noun, width: int) -> Line:
    """Name the marks that some points have, with their counts if those fit, or else return nothing."""
    one, several = (
        f"{jobs} failed or requeued" for jobs in (f"job or {process.singular}", f"jobs or {process.plural}")
    )
    words_only = join_lines(([mark, (f" {word}", "muted")] for mark, _, word in _mark_counts(points)), _SPACE)
    choices = (_draw_counts(points, (one, several)), _draw_counts(points, _INTERRUPTION), words_only)
    return next((line for line in choices if line_width(line) <= width), [])


def _draw_counts(points: Sequence[Point], interruption: tuple[str, str]) -> Line:
    """Draw each mark with its amount. Steps and requeues count too, so "failed" would disagree with the Jobs pane."""
    failed = pluralize(sum(point.jobs_failed for point in points), *interruption)
    labels = ((mark, failed if mark == FAILED else f"{count} {word}") for mark, count, word in _mark_counts(points))
    return join_lines(([mark, (f" {label}", "muted")] for mark, label in labels), _TWO_SPACES)


def draw_point(point: Point, percent: float | None, figure_name: str, now: float, width: int) -> Line:
    """Give a point's time, figure and marks, as fully as fits."""
    has_seconds = (point.end - point.start) % 60 != 0
    start = _format_clock(point.start, has_seconds=has_seconds, has_date=now - point.start > _DATE_AFTER_S)
    end = _format_clock(point.end, has_seconds=has_seconds, has_date=point.end - point.start > _DATE_AFTER_S)
    figure = (UNKNOWN if percent is None else f"{percent:.0f}%", "bold primary")
    period, moment = [(f"{start}–{end}", "bold accent")], [(start, "bold accent")]
    short_marks = [[mark, (count, "text")] for mark, count, _ in _mark_counts([point])]
    choices = (
        join_lines([period, [figure, (figure_name, "muted")], _draw_counts([point], _INTERRUPTION)], _TWO_SPACES),
        join_lines([period, [figure], *short_marks], _SPACE),
        join_lines([moment, [figure], *short_marks], _SPACE),
    )
    return next((line for line in choices if line_width(line) <= width), choices[-1])


def draw_failure(failure: Failure, others: int, width: int, *, names_source: bool) -> Line:
    """Say when and what failed, and why. `others` is how many more failures its point has."""
    record, is_wide = failure.record, width >= 40
    time = _format_clock(failure.time, has_seconds=is_wide and not isinstance(record, FailureCount), has_date=False)
    if isinstance(record, FailureCount):
        text = f"{pluralize(record.nodes, 'node')} down" if record.nodes else pluralize(record.jobs, *_INTERRUPTION)
    else:
        name = f"{record.id} of {record.job}" if record.kind == "process" else record.id
        kind = f"{record.kind} " if is_wide or record.kind == "job" else ""
        outcome = [record.new_state if is_wide or not record.reason else None, record.reason]
        text = f"{kind}{name} {': '.join(filter(None, outcome))}"
    source = f"{failure.source} " if names_source else ""
    line = [(f"{time} ", "muted"), (sanitize(source + text), "text")]
    with_others = [*line, (f", and {others:,} more", "muted")]
    return with_others if others and line_width(with_others) <= width else line


def _mark_counts(points: Sequence[Point]) -> list[tuple[Span, str, str]]:
    """Return the glyph, the amount and the word of each mark that some points have."""
    nodes = sum(point.nodes_down for point in points)
    jobs = sum(point.jobs_failed for point in points)
    unseen_s = sum(point.unseen_s for point in points)
    marks = (
        (nodes, (NODE_DOWN, f"{nodes:,}", "down")),
        (jobs, (FAILED, f"{jobs:,}", "failed")),
        (unseen_s, (GAP, format_age(unseen_s) if unseen_s >= 1 else "<1s", "gap")),
    )
    return [mark for amount, mark in marks if amount]


def _format_clock(moment: float, *, has_seconds: bool, has_date: bool) -> str:
    if has_date:
        return format_time(moment, moment + _DATE_AFTER_S)
    return format_time(moment, moment) if has_seconds else format_time(moment, moment)[:-3]
