"""The `activity` view."""

from operator import attrgetter

from msgspec import Struct

from jobtop.model.activity import WINDOWS, Utilization, sum_utilization
from jobtop.views.base.columns import AGE, PERCENT, TEXT, Column
from jobtop.views.base.dependencies import NODE_TABLES_AND_CLOCKS
from jobtop.views.base.notes import eviction_notes
from jobtop.views.base.view import EmptyReason, Selection, View
from jobtop.views.base.words import word_for

_MIN_COVERED_SHARE = 0.9
"""A window survives an outage for the rest of it. Else one reconnection would blank the longest for 15 minutes."""


class WindowRow(Struct, frozen=True):
    """The utilization of the nodes over one recent window of time, such as `5m`."""

    window: str
    usage: Utilization
    covered_s: float | None = None
    """For how much of the window the nodes were seen, by the source that saw least."""
    is_covered: bool = True
    """Whether enough was seen for the figures to stand for the whole window."""


def window_rows(selection: Selection) -> list[WindowRow]:
    """Return a row for each window, summed over the selected clusters."""
    with_nodes = [cluster.activity for cluster in selection.clusters if cluster.activity.seen_s]
    seen_s = min((activity.seen_s for activity in with_nodes), default=0)
    rows = []
    for window, seconds in WINDOWS.items():
        usage = sum_utilization(cluster.activity.window(seconds) for cluster in selection.clusters)
        covered_s = min((activity.covered_s(seconds) for activity in with_nodes), default=0)
        is_covered = seconds is None or (seen_s >= seconds and covered_s >= _MIN_COVERED_SHARE * seconds)
        rows.append(WindowRow(window, usage, round(covered_s, 3), is_covered))
    return rows


def instant_row(selection: Selection) -> WindowRow:
    """Return a row for this instant. The pane shows it beside the windows, but it is not one of the view's rows."""
    return WindowRow("now", sum_utilization(cluster.utilization for cluster in selection.clusters))


def _inactive_percent(row: WindowRow) -> float | None:
    return None if row.usage.active_percent is None else 100 - row.usage.active_percent


def _why_empty(selection: Selection) -> EmptyReason:
    nodes = word_for("node", selection.clusters).plural
    return EmptyReason(f"No {nodes}.", "The chart shows how busy they are, once a source reports some.")


ACTIVITY: View[WindowRow] = View(
    "activity",
    [
        Column("window", "WINDOW", TEXT, attrgetter("window"), 1),
        Column("active_percent", "ACTIVE", PERCENT, attrgetter("usage.active_percent"), 1),
        Column("inactive_percent", "INACTIVE", PERCENT, _inactive_percent, 1),
        Column("cpu_percent", "CPU", PERCENT, attrgetter("usage.cpu_percent"), 2),
        Column("gpu_percent", "GPU", PERCENT, attrgetter("usage.gpu_percent"), 2),
        Column("covered_s", "COVERED", AGE, attrgetter("covered_s"), 2),
    ],
    key=attrgetter("window"),
    rows=window_rows,
    depends_on=NODE_TABLES_AND_CLOCKS,
    scope="nodes",
    is_complete_after_sync=False,
    is_filtered=False,
    summary="How busy the nodes were over the last minutes",
    keywords="load utilization chart graph",
    why_empty=_why_empty,
    noun=("window", "windows"),
    limit_notes=eviction_notes("nodes"),
)
