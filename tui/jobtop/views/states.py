"""The `states` view: how many nodes are in each state."""

from collections.abc import Sequence
from operator import attrgetter

from msgspec import Struct

from jobtop.model.cluster import Cluster
from jobtop.model.nodes import COUNT_NAMES
from jobtop.text.sanitize import sanitize
from jobtop.views.base.columns import NUMBER, TEXT, Column
from jobtop.views.base.dependencies import NODE_TABLES_AND_CLOCKS
from jobtop.views.base.notes import eviction_notes, no_nodes
from jobtop.views.base.view import Selection, View


class StateRow(Struct, frozen=True):
    """How many nodes are in one state, and the most that ever were."""

    state: str
    nodes: int
    peak: int | None
    shown_state: str
    """The state in the sources' own word."""


def state_rows(selection: Selection) -> list[StateRow]:
    """Return a row for each of the model's counts of nodes, summed over the selected clusters."""
    # Peaks are kept for each source and for all together. Those of any other combination are unknown.
    peaks: dict[str, int] = {}
    if len(selection.clusters) == len(selection.fleet.clusters):
        peaks = selection.fleet.peaks.highest
    elif len(selection.clusters) == 1:
        peaks = selection.clusters[0].nodes.peaks.highest
    return [
        StateRow(
            name,
            sum(cluster.nodes.counts[name] for cluster in selection.clusters),
            peaks.get(name),
            state_name(selection.clusters, name),
        )
        for name in COUNT_NAMES
    ]


STATES: View[StateRow] = View(
    "states",
    [
        Column("state", "STATE", TEXT, attrgetter("state"), 1, describe=attrgetter("shown_state")),
        Column("count", "COUNT", NUMBER, attrgetter("nodes"), 1),
        Column("peak", "PEAK", NUMBER, attrgetter("peak"), 1),
    ],
    key=attrgetter("state"),
    rows=state_rows,
    depends_on=NODE_TABLES_AND_CLOCKS,
    scope="nodes",
    is_filtered=False,
    summary="How many nodes are in each state, and the peak",
    keywords="count idle sinfo",
    why_empty=no_nodes,
    noun=("state", "states"),
    limit_notes=eviction_notes("nodes"),
)


def state_name(clusters: Sequence[Cluster], state: str) -> str:
    """Return the sources' own word for a node state, if they agree on one."""
    words = {cluster.state_names.get(state) for cluster in clusters}
    return sanitize((words.pop() if len(words) == 1 else None) or state.replace("_", " "))
