"""The top line: the sources and their health, the filter, and the time."""

import time
from collections import deque
from collections.abc import Iterator

from jobtop.history.playback import Playback
from jobtop.model.cluster import Cluster
from jobtop.model.fleet import Fleet
from jobtop.protocol.events import SCOPES
from jobtop.session import SourceReader
from jobtop.text.plurals import pluralize
from jobtop.text.sanitize import sanitize
from jobtop.text.units import format_age, format_duration
from jobtop.ui.context import UiContext
from jobtop.ui.glyphs import PROBLEM_GLYPHS
from jobtop.ui.lines import Line, clip, join_lines, justify, line_width, shorten
from jobtop.ui.widgets.canvas import Canvas
from jobtop.views.health import clock_skew, cluster_problem, source_problems

_RATE_WINDOW_S = 10
_CLOCK_WARNING_S = 300


class Header(Canvas):
    def __init__(self, context: UiContext, place: str) -> None:
        super().__init__(context, id="header")
        self.filter_text = ""
        self._breadcrumb = place
        self._accepted_samples: deque[tuple[float, int]] = deque()

    def draw(self, width: int, height: int) -> list[Line]:
        context, fleet = self.context, self.context.fleet
        title = [
            (" jobtop", "bold primary"),
            *([(f" › {shorten(sanitize(self._breadcrumb), 30)}", "bold text")] * bool(self._breadcrumb)),
        ]
        rejected = _rejected_count(context)
        warning = [(f"{rejected:,} rejected ({context.key_label('sources')})", "warning")] if rejected else []
        query = [("filter ", "muted"), (sanitize(self.filter_text), "bold accent")] if self.filter_text else []
        right = join_lines(
            [clip(query, width // 3), [(f"{_format_clock(fleet)} ", "muted")] * (width >= 60)], ("  ", "text")
        )
        sources = _source_badges(context, max(10, width // 5))
        essentials = join_lines(
            [title, _playback_badge(context.playback), *sources, _recording_badge(context), warning], ("  ", "text")
        )
        room = width - line_width(right) - 1
        totals = list(self._totals(fleet))
        while line_width(left := join_lines([essentials, join_lines(totals)], ("  ", "text"))) > room and totals:
            totals.pop()
        return [justify(clip(left, room), right, width)]

    def _totals(self, fleet: Fleet) -> Iterator[Line]:
        clusters = fleet.clusters.values()
        if any(cluster.has_data("nodes") for cluster in clusters):
            yield [(pluralize(sum(cluster.nodes.counts["total"] for cluster in clusters), "node"), "muted")]
        if any(cluster.has_data("jobs") for cluster in clusters):
            yield [(pluralize(sum(len(each.jobs.by_id) - each.jobs.task_count for each in clusters), "job"), "muted")]
        if (rate := self._event_rate()) is not None:
            # Two digits are enough, and more would never hold still.
            yield [(f"{float(f'{rate:.2g}'):,.0f} events/s", "muted")]

    def _event_rate(self) -> float | None:
        streams = [
            stream
            for stream in self.context.live_fleet.streams
            if stream.is_live and self.context.playback.moment is None
        ]
        if not streams:
            return None
        now, accepted = time.monotonic(), sum(stream.accepted for stream in streams)
        if accepted and (not self._accepted_samples or now - self._accepted_samples[-1][0] >= 2):
            self._accepted_samples.append((now, accepted))
            while now - self._accepted_samples[0][0] > _RATE_WINDOW_S + 1:
                self._accepted_samples.popleft()
        if len(self._accepted_samples) < 2:
            return None
        (start, before), (end, after) = self._accepted_samples[0], self._accepted_samples[-1]
        return (after - before) / (end - start)


def _rejected_count(context: UiContext) -> int:
    """Return how many events had been rejected at the moment on screen."""
    travel = context.playback
    if travel.moment is None or travel.is_paused:
        return sum(stream.rejected for stream in context.fleet.streams)
    return sum(
        live.rejected_until(min((each.clock.now for each in shown.clusters.values()), default=travel.moment)) or 0
        for shown, live in zip(context.fleet.streams, context.live_fleet.streams, strict=True)
    )


def _clock_note(context: UiContext, cluster: Cluster) -> Line:
    warning = cluster.clock_warning
    if context.playback.moment is None and (skew := clock_skew(cluster)):
        return [(f" {skew}", "warning")]
    if warning is not None and cluster.clock.now - warning.moment < _CLOCK_WARNING_S:
        return [(f" clocks disagree ({context.key_label('sources')})", "warning")]
    return []


def _playback_badge(travel: Playback) -> Line:
    if travel.moment is None:
        return []
    back_s = round(max(0, travel.history.end - travel.moment))
    if travel.is_paused:
        return [(f" PAUSED {format_age(back_s)} ", "reverse bold warning")]
    distance = format_age(back_s) if back_s < 60 else format_duration(back_s)
    return [(f" ◀ {distance} {'BEFORE END' if travel.history.is_replay else 'AGO'} ", "reverse bold warning")]


def _recording_badge(context: UiContext) -> Line:
    if context.recorder is None:
        return []
    return (
        [(f"✕ recording stopped ({context.key_label('sources')})", "error")]
        if context.recorder.failure
        else [("● rec", "error")]
    )


def _file_state(feed: SourceReader) -> tuple[str, str]:
    if not feed.stream.has_ended:
        return "reading" + ("" if feed.source.progress is None else f" {feed.source.progress:.0%}"), "accent"
    last_mark = feed.stream.clusters and next(iter(feed.stream.clusters.values())).recording
    if not last_mark:
        return "file", "muted"
    return ("replay", "muted") if last_mark.stage == "end" else ("replay, cut short", "warning")


def _source_badges(context: UiContext, name_width: int) -> Iterator[Line]:
    fleet, is_running = context.fleet, context.playback.moment is None

    def entry(name: str, glyph: str, word: str, role: str) -> Line:
        return [(shorten(sanitize(name), name_width), "bold text"), (f" {glyph} {word}", role)]

    for waiting in source_problems(fleet, (), None):
        glyph, role = PROBLEM_GLYPHS[waiting.kind]
        yield entry(waiting.source, glyph, "connecting" if waiting.kind == "loading" else waiting.label, role)
    for stream, feed in zip(fleet.streams, context.session.readers, strict=True):
        if not stream.clusters and stream.link and stream.link.state == "up":
            yield entry(stream.name, "○", "no events" + " yet" * stream.is_live, "muted")
        for cluster in stream.clusters.values():
            if trouble := cluster_problem(cluster, None):
                glyph, role = PROBLEM_GLYPHS[trouble.kind]
                line = entry(cluster.name, glyph, trouble.label, role)
            elif not stream.is_live:
                line = entry(cluster.name, "■", *_file_state(feed))
            elif cluster.is_from_file:
                line = entry(cluster.name, "■", "file", "muted")
            elif any(cluster.links[scope].state != "up" for scope in SCOPES):
                line = entry(cluster.name, "▲", "partly live", "warning")
            else:
                line = entry(cluster.name, "●", "live" if is_running else "was live", "success")
            if cluster.status and not cluster.is_status_ok:
                line.append((f" {shorten(sanitize(cluster.status), 2 * name_width)}", "warning"))
            line += _clock_note(context, cluster)
            yield [*line, (" simulated", "accent")] if cluster.is_simulated else line


def _format_clock(fleet: Fleet) -> str:
    now = max((cluster.clock.now for cluster in fleet.clusters.values()), default=time.time())
    # A file's clock stands in the past, where the day matters more than the zone.
    is_today = abs(now - time.time()) < 12 * 3600
    return time.strftime("%H:%M:%S %Z" if is_today else "%Y-%m-%d %H:%M:%S", time.localtime(now))
