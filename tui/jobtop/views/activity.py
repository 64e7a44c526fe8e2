"""The `activity` view, and the series behind its chart."""

from collections.abc import Sequence
from itertools import pairwise
from math import floor
from operator import attrgetter
from typing import NamedTuple

from jobtop.model.activity import WINDOWS, Utilization, sum_utilization
from jobtop.model.cluster import Cluster
from jobtop.views.base.columns import PERCENT, TEXT, Column
from jobtop.views.base.dependencies import NODE_TABLES_AND_CLOCKS
from jobtop.views.base.notes import eviction_notes
from jobtop.views.base.view import Selection, View


class WindowRow(NamedTuple):
    """The utilization of the nodes over one recent window of time, such as `5m`."""

    window: str
    usage: Utilization


def window_rows(selection: Selection) -> list[WindowRow]:
    """Return a row for each window, summed over the selected clusters."""
    return [
        WindowRow(window, sum_utilization(cluster.activity.window(seconds) for cluster in selection.clusters))
        for window, seconds in WINDOWS.items()
    ]


def instant_row(selection: Selection) -> WindowRow:
    """Return a row for this instant. The pane shows it beside the windows, but it is not one of the view's rows."""
    return WindowRow("now", sum_utilization(cluster.usage for cluster in selection.clusters))


def activity_series(clusters: Sequence[Cluster], points: int, step_s: int) -> list[Utilization]:
    """Return the sums for the last whole steps, oldest first.

    Steps are aligned to the clock, so that a chart moves once a step and is still in between.
    """
    if not clusters:
        return [Utilization()] * points
    by_cluster = []
    for cluster in clusters:
        into_step_s = floor(cluster.activity.now) % step_s
        edges = [into_step_s + back * step_s for back in range(points, -1, -1)]
        by_cluster.append([cluster.activity.between(start, end) for start, end in pairwise(edges)])
    return list(map(sum_utilization, zip(*by_cluster, strict=True)))


def _inactive_percent(row: WindowRow) -> float | None:
    return None if row.usage.active_percent is None else 100 - row.usage.active_percent


ACTIVITY: View[WindowRow] = View(
    "activity",
    [
        Column("window", "WINDOW", TEXT, attrgetter("window"), 1),
        Column("active_percent", "ACTIVE", PERCENT, attrgetter("usage.active_percent"), 1),
        Column("inactive_percent", "INACTIVE", PERCENT, _inactive_percent, 1),
        Column("cpu_percent", "CPU", PERCENT, attrgetter("usage.cpu_percent"), 2),
        Column("gpu_percent", "GPU", PERCENT, attrgetter("usage.gpu_percent"), 2),
    ],
    key=attrgetter("window"),
    rows=window_rows,
    depends_on=NODE_TABLES_AND_CLOCKS,
    scope="nodes",
    is_complete_after_sync=False,
    is_filtered=False,
    noun=("window", "windows"),
    limit_notes=eviction_notes("nodes"),
)
