"""The points of the activity chart: for each step of time, how busy the nodes were, what failed and what was missed."""

from bisect import bisect_left
from collections.abc import Sequence
from math import ceil, inf
from typing import NamedTuple

from msgspec import Struct

from jobtop.model.activity import Utilization, sum_utilization
from jobtop.model.cluster import Cluster
from jobtop.views.activity_failures import Failure, FailureIndex


class Point(NamedTuple):
    """One step of the chart."""

    start: int
    end: int
    usage: Utilization
    unseen_s: float
    """For how long the nodes were not seen, by the source that saw least."""
    failures: Sequence[Failure]
    nodes_down: int
    jobs_failed: int
    """Processes count too."""

    @property
    def is_marked(self) -> bool:
        """Whether it has a failure or a gap."""
        return bool(self.failures or self.unseen_s)


class Track(Struct, frozen=True):
    """What is known of one cluster's past."""

    cluster: Cluster
    earlier: Cluster | None
    """The same cluster in a relay's recording. It counts only for the time before the other's activity begins."""
    failures: FailureIndex
    offset_s: float
    """What to add to a time of the chart to put it on the cluster's clock."""

    @property
    def start(self) -> float:
        """Since when its activity is known, as a time of the chart."""
        return min(each.activity.kept_since for each in (self.cluster, self.earlier) if each) - self.offset_s

    @property
    def end(self) -> float:
        """Until when."""
        return self.cluster.activity.now - self.offset_s

    def usage(self, start: float, end: float, unit_s: int) -> Utilization:
        """Return the sums between two times of the chart. Time between the recording and the cluster is unseen."""
        start, end = start + self.offset_s, end + self.offset_s
        own = self.cluster.activity.during(start, end, unit_s)
        begins = self.cluster.activity.kept_since
        if self.earlier is None or not self.earlier.activity.seen_s or start >= begins:
            return own
        recorded, end = self.earlier.activity, min(end, begins)
        between = Utilization(unseen=max(0, end - max(start, recorded.now)))
        return sum_utilization([recorded.during(start, end, unit_s), between, own])


def points_of(tracks: Sequence[Track], starts: range, unit_s: int, *, is_open_ended: bool) -> list[Point]:
    """Return a point for each step, from the sums that are kept for each `unit_s`.

    If `is_open_ended`, the last is made longer to hold any failures that came after it.
    """
    points, offsets = [], {track.cluster.name: track.offset_s for track in tracks}
    for start in starts:
        end = start + starts.step
        usages = [track.usage(start, end, unit_s) for track in tracks]
        until = inf if is_open_ended and start == starts[-1] else end
        failures = [
            failure
            for track in tracks
            for failure in track.failures.between(start + track.offset_s, until + track.offset_s)
        ]
        if failures and until == inf:
            end = max(end, *(ceil(each.time - offsets[each.source]) for each in failures))
        unseen_s = max(usage.unseen for usage in usages)
        nodes, jobs = sum(each.nodes for each in failures), sum(each.jobs for each in failures)
        points.append(Point(start, end, sum_utilization(usages), unseen_s, failures, nodes, jobs))
    return points


def gap_time(tracks: Sequence[Track], point: Point, unit_s: int) -> int:
    """Return the end of the second, minute or hour in which a point's first gap begins."""
    ends = range(point.start + unit_s, point.end + 1, unit_s)
    index = bisect_left(ends, True, key=lambda end: any(each.usage(point.start, end, unit_s).unseen for each in tracks))
    return ends[min(index, len(ends) - 1)]


def main_failure(point: Point) -> Failure | None:
    """Return the failure that stands for a point: the first node to go down, or else the first of all."""
    return min(point.failures, key=lambda failure: (not failure.nodes, failure.time), default=None)
