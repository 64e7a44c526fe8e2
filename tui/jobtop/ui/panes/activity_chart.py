"""The chart inside the Activity pane: which time it shows, and where its cursor is."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from math import ceil, floor

from jobtop.history.seek import clock_skews
from jobtop.model.activity import HISTORY_S
from jobtop.model.cluster import Cluster
from jobtop.model.fleet import Fleet
from jobtop.query.terms import Query
from jobtop.text.units import format_time
from jobtop.ui.context import UiContext
from jobtop.ui.panes.activity_drawing import ChartLayout, PercentOf, draw_chart
from jobtop.ui.panes.activity_range import DAY_S, MINUTE_S, SPANS_S, TimeRange, long_range, short_range, span_for
from jobtop.ui.styled_text import Line
from jobtop.ui.widgets.scrollable import clamp
from jobtop.views.activity_failures import FailureIndex
from jobtop.views.activity_points import Point, Track, gap_time, main_failure, points_of
from jobtop.views.base.filters import matches_source

_SCALE_WIDTH = 4
_MIN_WIDTH = 12
_LONGEST_UNASKED_S = 0.9 * DAY_S
"""Of a live source's past. It gives the span of 24 hours."""


class ActivityChart:
    """Bars over a time axis, for a span of minutes, hours or days."""

    def __init__(self, context: UiContext) -> None:
        self._context = context
        self.range = TimeRange(range(0), 1)
        self.points: list[Point] = []
        """Those on screen; none if there is no room for a chart."""
        self.cursor: float | None = None
        """The time that the user has pointed at."""
        self._chosen_span_s: int | None = None
        self._tracks: Sequence[Track] = ()
        self._known_s = 0.0
        self._known_until = 0.0
        self._centre: float | None = None
        """The time around which a long chart is drawn, if it is too short to reach from there to the present."""
        self._moment_followed: float | None = None
        self._columns = range(0)
        """The columns that the bars cover."""
        self._failures: defaultdict[str, FailureIndex] = defaultdict(FailureIndex)
        self._lines: list[Line] = []
        self._points_stamp: Hashable = None
        self._lines_stamp: Hashable = None

    @property
    def rewindable_s(self) -> float:
        """How far the history reaches back from the chart's present."""
        playback = self._context.playback
        is_at_end = playback.moment is None or (self.range.is_long and not playback.is_paused)
        return max(0, (playback.history.end if is_at_end else self._moment_shown) - playback.start)

    @property
    def span_s(self) -> int:
        """The span that the user chose. Until then it shows all of a file's past, and up to a day of any other."""
        if self._chosen_span_s is not None:
            return self._chosen_span_s
        if self._known_s <= 2 * HISTORY_S:
            return HISTORY_S
        return span_for(
            self._known_s if self._context.playback.history.is_replay else min(self._known_s, _LONGEST_UNASKED_S)
        )

    @property
    def longest_span_s(self) -> int:
        """The span that shows all that is known."""
        return span_for(self._known_s) if self._known_s > HISTORY_S else HISTORY_S

    @property
    def cursor_point(self) -> Point | None:
        """The point under the cursor."""
        index = self._index_of(self.cursor)
        return None if index is None else self.points[index]

    def clear(self) -> None:
        """Drop the points, while no chart is drawn."""
        self.points, self._points_stamp, self.cursor = [], None, None

    def zoom(self, steps: int) -> bool:
        """Move along the spans, to longer ones if positive, as far as there is data. Return whether it moved."""
        before = SPANS_S.index(self.span_s)
        after = clamp(before + steps, 0, max(before, SPANS_S.index(self.longest_span_s)))
        if after != before:
            self._chosen_span_s, self._centre = SPANS_S[after], None
            self._aim_at_mark()
        return after != before

    def move_cursor(self, steps: int) -> None:
        """Move the cursor by some points, or first show it. A long chart follows it as far as there is data."""
        if not self.points:
            return
        if self.cursor is None:
            self.point_at(self.points[self._cursor_index()])
            return
        index = self._cursor_index() + steps
        moment = self.range.starts.start + (index + 0.5) * self.range.starts.step
        if 0 <= index < len(self.points):
            self.point_at(self.points[index])
        elif self.range.is_long and 0 <= self._known_until - moment <= self._known_s:
            self.cursor = moment

    def move_to_edge(self, index: int) -> None:
        """Put the cursor on the first point that shows anything, with 0, or on the last, with -1."""
        if known := [point for point in self.points if any(point.usage)]:
            self.point_at(known[index])

    def move_to_mark(self, direction: int) -> bool:
        """Put the cursor on the next point with a mark, or the previous if negative. Return whether there is one.

        A gap is one mark, however many points it fills.
        """
        here = self._cursor_index()
        if self.cursor is None and self._context.playback.moment is None:
            here = -1 if direction > 0 else len(self.points)
        for index in range(here + direction, len(self.points) if direction > 0 else -1, direction):
            point = self.points[index]
            if point.failures or (point.unseen_s and not (index and self.points[index - 1].unseen_s)):
                self.point_at(point)
                return True
        return False

    def point_at(self, point: Point) -> None:
        """Put the cursor on a point."""
        self.cursor = max(point.start, min((point.start + point.end) / 2, self._known_until))

    def time_of(self, point: Point) -> float:
        """Return the time that stands for a point without failures: that of its gap, or else its start."""
        return gap_time(self._tracks, point, self.range.unit_s) if point.unseen_s else point.start

    def point_in_column(self, x: int) -> Point | None:
        """Return the point that a column shows, if it has a bar."""
        if not self.points or x not in self._columns:
            return None
        return self.points[self._columns.index(x) * len(self.points) // len(self._columns)]

    def lines(self, query: Query, percent_of: PercentOf, width: int, height: int) -> list[Line]:
        """Return the bars and the time axis, which are cached until a step has passed or something has failed."""
        scale_width = _SCALE_WIDTH if height > 4 else 0
        self._columns = range(scale_width, width)
        if height < 2 or width < _MIN_WIDTH or not (tracks := self._choose_range(query)):
            self.clear()
            return []
        self._update_points(tracks)
        playback = self._context.playback
        starts, columns = self.range.starts, len(self._columns)
        reach_s = starts.stop - playback.start if self.range.is_long else self.rewindable_s
        is_moment_marked = self.range.is_long and not playback.is_paused
        layout = ChartLayout(
            columns,
            height,
            scale_width,
            rewindable_columns=clamp(int(columns * reach_s / self.range.span_s), 0, columns),
            end_label=self._end_label(tracks),
            cursor=self._index_of(self.cursor),
            moment=self._index_of(playback.moment) if is_moment_marked else None,
        )
        stamp = (self._points_stamp, layout, *(track.cluster.leads_with for track in tracks))
        if stamp != self._lines_stamp:
            self._lines, self._lines_stamp = draw_chart(self.points, self.range, percent_of, layout), stamp
        return self._lines

    @property
    def _moment_shown(self) -> float:
        playback = self._context.playback
        return playback.history.end if playback.moment is None else playback.moment

    def _index_of(self, moment: float | None) -> int | None:
        return None if moment is None or not self.points else self.range.index_of(moment)

    def _cursor_index(self) -> int:
        """Return the cursor's point, or without a cursor that of the moment on screen."""
        index = self._index_of(self._moment_shown if self.cursor is None else self.cursor)
        return len(self.points) - 1 if index is None else index

    def _aim_at_mark(self) -> None:
        """Move the cursor within its point to its mark, so that it stays on that when the steps change."""
        if (point := self.cursor_point) and point.is_marked:
            failure = main_failure(point)
            self.cursor = min(max(failure.time if failure else self.time_of(point) - 1, point.start), point.end - 1)

    def _choose_range(self, query: Query) -> list[Track]:
        """Set `range`, and return the tracks to draw in it."""
        playback = self._context.playback
        whole = playback.fleet if playback.is_paused else self._context.live_fleet
        skews = clock_skews(whole)
        tracks = [self._track(each, skews.get(each.name, 0)) for each in clusters_with_nodes(whole, query)]
        shown = clusters_with_nodes(playback.fleet, query)
        self._known_s = max((track.end - track.start for track in tracks), default=0)
        self._known_until = max((track.end for track in tracks), default=0)
        has_moved = playback.moment != self._moment_followed
        self._moment_followed = playback.moment
        if has_moved and playback.moment is None:
            self.cursor = self._centre = None
        if shown and self.span_s == HISTORY_S and self._choose_short_range(shown, follows_moment=has_moved):
            # Each cluster ends at its own present.
            end, step_s = self.range.starts.stop, self.range.starts.step
            return [self._track(each, floor(each.activity.now) // step_s * step_s - end) for each in shown]
        if tracks:
            self._choose_long_range(self._known_until, follows_moment=has_moved)
        return tracks

    def _choose_short_range(self, clusters: Sequence[Cluster], *, follows_moment: bool) -> bool:
        """Set `range` to the minutes up to the moment on screen, and return True, unless the cursor is elsewhere."""
        now = max(cluster.activity.now for cluster in clusters)
        kept_s = max(len(cluster.activity.by_second) for cluster in clusters)
        short = short_range(now, self._known_s if self._context.playback.earlier else kept_s, len(self._columns))
        if self.cursor is not None:
            # A cursor that time has just carried off the left edge stays there.
            if short.starts.start - short.starts.step <= self.cursor <= now:
                self.cursor = max(self.cursor, short.starts.start)
            elif follows_moment:
                self.cursor = None
            else:
                return False
        self.range = short
        return True

    def _choose_long_range(self, now: float, *, follows_moment: bool) -> None:
        """Set `range` so that it holds the cursor, or else the moment on screen."""
        moment = self._context.playback.moment
        target = moment if follows_moment or self.cursor is None else self.cursor
        if target is None:
            self._centre = None
        self.range = long_range(now, self.span_s, len(self._columns), self._centre)
        if target is not None and self.range.index_of(target) is None:
            self._centre = target
            self.range = long_range(now, self.span_s, len(self._columns), target)
        if self.cursor is not None and self.range.index_of(self.cursor) is None:
            self.cursor = None

    def _track(self, cluster: Cluster, offset_s: float) -> Track:
        recorded = self._context.playback.earlier
        earlier = recorded.clusters.get(cluster.name) if recorded else None
        return Track(cluster, earlier, self._failures[cluster.name], offset_s)

    def _update_points(self, tracks: Sequence[Track]) -> None:
        self._tracks = tracks
        for track in tracks:
            track.failures.update(track.cluster, track.earlier)
        stamp = (self.range, *map(self._stamp_of, tracks))
        if stamp != self._points_stamp:
            self.points = points_of(tracks, self.range.starts, self.range.unit_s, is_open_ended=self.range.is_latest)
            self._points_stamp = stamp

    def _stamp_of(self, track: Track) -> Hashable:
        """Return what changes whenever a track must be read again. A long chart's last step grows once a minute."""
        cluster, earlier = track.cluster, track.earlier
        if not self.range.is_long:
            progress = track.offset_s
        else:
            progress = track.end if cluster.is_from_file else ceil(track.end / MINUTE_S)
        recorded = earlier and (earlier, earlier.activity.now, earlier.activity.total)
        return cluster, id(cluster.activity.by_second), progress, track.failures.version, recorded

    def _end_label(self, tracks: Sequence[Track]) -> str:
        playback = self._context.playback
        if not self.range.is_latest:
            return "→"
        if self.range.is_long and not playback.is_paused:
            return "end" if playback.history.is_replay else "now"
        if playback.moment is None and not playback.history.is_replay:
            return "now"
        return format_time(max(track.cluster.clock.now for track in tracks), tracks[0].cluster.clock.now)


def clusters_with_nodes(fleet: Fleet, query: Query) -> list[Cluster]:
    """Return the clusters that a filter leaves, if any of them has nodes."""
    clusters = [cluster for cluster in fleet.clusters.values() if matches_source(query, cluster.name)]
    return clusters if any(cluster.has_data("nodes") for cluster in clusters) else []
