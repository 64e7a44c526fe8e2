"""The top line: the sources and their health, the filter, and the time."""

import getpass
import time
from collections import Counter, deque
from collections.abc import Iterator
from functools import cache

from jobtop.history.playback import Playback
from jobtop.model.fleet import Fleet
from jobtop.text.plurals import pluralize
from jobtop.text.sanitize import sanitize
from jobtop.text.units import format_age, format_duration, format_time
from jobtop.ui.context import UiContext
from jobtop.ui.styled_text import Line, clip, join_lines, justify, line_width, shorten
from jobtop.ui.widgets.canvas import Canvas
from jobtop.ui.widgets.source_badges import draw_source_badges
from jobtop.views.base.words import word_for
from jobtop.views.health import poll_age_s

_RATE_WINDOW_S = 10
_USER_WIDTH = 16


class Header(Canvas):
    """Shows the screen's name, each source's state, totals where there is room, the filter and the clock."""

    def __init__(self, context: UiContext, breadcrumb: str) -> None:
        super().__init__(context, id="header")
        self.filter_text = ""
        self._breadcrumb = breadcrumb
        self._accepted_samples: deque[tuple[float, int]] = deque()

    def draw(self, width: int, height: int) -> list[Line]:
        context, fleet = self.context, self.context.fleet
        title = [(" jobtop", "bold primary")]
        if self._breadcrumb:
            title.append((f" › {shorten(sanitize(self._breadcrumb), 30)}", "bold text"))
        rejected = _rejected_count(context)
        warning = [(f"{rejected:,} rejected ({context.key_label('sources')})", "warning")] if rejected else []
        query = [("filter ", "muted"), (sanitize(self.filter_text), "bold accent")] if self.filter_text else []
        clock = [(f"{_format_clock(fleet)} ", "muted")] if width >= 60 else []
        right = join_lines([clip(query, width // 3), clock], ("  ", "text"))
        sources = draw_source_badges(context, max(10, width // 5))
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
        if with_nodes := [cluster for cluster in clusters if cluster.has_data("nodes")]:
            node_count = sum(cluster.nodes.counts["total"] for cluster in with_nodes)
            yield [(pluralize(node_count, *word_for("node", with_nodes)), "muted")]
        # A count of one user's jobs must not pass for everyone's, so the two are never added up.
        jobs_by_user: Counter[str | None] = Counter()
        for cluster in clusters:
            if cluster.has_data("jobs"):
                jobs_by_user[cluster.only_user] += len(cluster.jobs.by_id) - cluster.jobs.task_count
        for user, job_count in jobs_by_user.items():
            yield [(_whose(user) + pluralize(job_count, "job"), "muted")]
        # The events of a poll say how often jobtop asks, and nothing about the cluster.
        if any(poll_age_s(cluster) is None for cluster in clusters) and (rate := self._event_rate()) is not None:
            yield [(format_rate(rate), "muted")]

    def _event_rate(self) -> float | None:
        """Return the live sources' events a second over the last few seconds, or None if there is no such figure."""
        streams = [stream for stream in self.context.live_fleet.streams if stream.is_live]
        if not streams or self.context.playback.moment is not None:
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


def _whose(user: str | None) -> str:
    """Return what goes before a count of one user's jobs. Behind a relay, that may be someone other than the viewer."""
    if not user:
        return ""
    return "your " if user == _own_user_name() else f"{shorten(sanitize(user), _USER_WIDTH)}'s "


@cache
def _own_user_name() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return None


def format_rate(per_second: float) -> str:
    """Write a number of events a second."""
    if 0 < per_second < 1:
        return "<1 event/s"
    # Two digits are enough, and more would never hold still.
    return pluralize(round(float(f"{per_second:.2g}")), "event") + "/s"


def _rejected_count(context: UiContext) -> int:
    """Return how many events had been rejected at the moment on screen."""
    playback = context.playback
    if playback.moment is None or playback.is_paused:
        return sum(stream.rejected for stream in context.fleet.streams)
    count = 0
    for shown, live in zip(context.fleet.streams, context.live_fleet.streams, strict=True):
        moment = min((cluster.clock.now for cluster in shown.clusters.values()), default=playback.moment)
        count += live.rejected_until(moment) or 0
    return count


def _playback_badge(playback: Playback) -> Line:
    """Draw how far the screen is behind the present, if it is."""
    if playback.fetching is not None:
        return [(f" ◀ FETCHING {format_time(playback.fetching, playback.history.end)} ", "reverse bold accent")]
    if playback.moment is None:
        return []
    back_s = round(max(0, playback.history.end - playback.moment))
    if playback.is_paused:
        return [(f" PAUSED {format_age(back_s)} ", "reverse bold warning")]
    distance = format_age(back_s) if back_s < 60 else format_duration(back_s)
    return [(f" ◀ {distance} {'BEFORE END' if playback.history.is_replay else 'AGO'} ", "reverse bold warning")]


def _recording_badge(context: UiContext) -> Line:
    if context.recorder is None:
        return []
    if context.recorder.failure:
        return [(f"✕ recording stopped ({context.key_label('sources')})", "error")]
    return [("● rec", "error")]


def _format_clock(fleet: Fleet) -> str:
    now = max((cluster.clock.now for cluster in fleet.clusters.values()), default=time.time())
    # A file's clock stands in the past, where the day matters more than the zone.
    is_today = abs(now - time.time()) < 12 * 3600
    return time.strftime("%H:%M:%S %Z" if is_today else "%Y-%m-%d %H:%M:%S", time.localtime(now))
