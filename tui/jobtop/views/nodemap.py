"""The node map: a cell for each node, or on big clusters for each group of neighbours."""

from collections.abc import Hashable, Sequence
from math import ceil
from typing import NamedTuple

from jobtop.model.boundedlog.masks import ObjectBlock
from jobtop.model.cluster import Cluster
from jobtop.model.fleet import Fleet
from jobtop.protocol.events import NodeState
from jobtop.query.terms import Query
from jobtop.text.sorting import natural_key
from jobtop.views.base.columns import Entry
from jobtop.views.base.filters import compile_filter, selection_for
from jobtop.views.nodes import NODES

BAD_STATES: tuple[NodeState, ...] = ("down", "lost", "to_be_removed")
"""Worst first. One such node decides its group's cell."""


class MapCell(NamedTuple):
    """One cell of the map, which shows one node or several neighbours."""

    state: NodeState
    is_matched: bool
    """Whether the filter matches a node in it."""


class MapCells(NamedTuple):
    """The whole map, in the order of the nodes' names."""

    cells: Sequence[MapCell] = ()
    nodes_per_cell: int = 1
    matched_nodes: int | None = None
    """None if the filter does not narrow nodes."""


class NodeMap:
    """Computes the map's cells. It caches the order of the nodes, which is slow to sort and seldom changes."""

    def __init__(self) -> None:
        self._order: dict[str, list[str]] = {}
        self._order_stamp: Hashable = None

    def cells(self, fleet: Fleet, query: Query, capacity: int) -> MapCells:
        """Return at most `capacity` cells for the query's sources. Its other terms mark cells, and remove none."""
        clusters = selection_for(fleet, query).clusters
        self._update_order(clusters)
        # `map`, for speed: there may be 20,000 nodes.
        nodes = {each: list(map(each.nodes.by_id.__getitem__, self._order[each.name])) for each in clusters}
        states = [node.state for own in nodes.values() for node in own]
        matched = None  # A byte for each node: 1 if the filter matches it.
        narrowing = Query(tuple(term for term in query.terms if term.field != "source"))
        if match := compile_filter(NODES, fleet, narrowing):
            entries = [Entry(cluster, node) for cluster, own in nodes.items() for node in own]
            matched = match(ObjectBlock(entries, NODES.getter)).to_bytes(len(entries), "little")
        size = max(1, ceil(len(states) / max(1, capacity)))
        cells = []
        for start in range(0, len(states), size):
            is_matched = matched is None or 1 in matched[start : start + size]
            cells.append(MapCell(_representative_state(states[start : start + size]), is_matched))
        return MapCells(cells, size, None if matched is None else matched.count(1))

    def _update_order(self, clusters: Sequence[Cluster]) -> None:
        stamp = tuple((cluster.name, cluster.nodes.membership_version) for cluster in clusters)
        if stamp != self._order_stamp:
            self._order = {cluster.name: sorted(cluster.nodes.by_id, key=natural_key) for cluster in clusters}
            self._order_stamp = stamp


def _representative_state(states: list[NodeState]) -> NodeState:
    """Return the worst bad state among some nodes, or else the most common one."""
    present = dict.fromkeys(states)
    for state in BAD_STATES:
        if state in present:
            return state
    return max(present, key=states.count)
