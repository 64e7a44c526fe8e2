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
    state: NodeState
    is_matched: bool
    """Whether the filter matches a node in it."""


class MapCells(NamedTuple):
    cells: Sequence[MapCell] = ()
    nodes_per_cell: int = 1
    matched_nodes: int | None = None
    """None if the filter does not narrow nodes."""


class NodeMap:
    def __init__(self) -> None:
        self._order: dict[str, list[str]] = {}
        self._order_stamp: Hashable = None

    def cells(self, fleet: Fleet, query: Query, capacity: int) -> MapCells:
        clusters = selection_for(fleet, query).clusters
        self._keep_order(clusters)
        nodes = {c: list(map(c.nodes.by_id.__getitem__, self._order[c.name])) for c in clusters}
        states = [node.state for own in nodes.values() for node in own]
        lit = None
        narrowing = Query(tuple(term for term in query.terms if term.field != "source"))
        if match := compile_filter(NODES, fleet, narrowing):
            entries = [Entry(cluster, node) for cluster, own in nodes.items() for node in own]
            lit = match(ObjectBlock(entries, NODES.getter)).to_bytes(len(entries), "little")
        size = max(1, ceil(len(states) / max(1, capacity)))
        cells = [
            MapCell(_representative_state(states[start : start + size]), lit is None or 1 in lit[start : start + size])
            for start in range(0, len(states), size)
        ]
        return MapCells(cells, size, None if lit is None else lit.count(1))

    def _keep_order(self, clusters: Sequence[Cluster]) -> None:
        stamp = tuple((cluster.name, cluster.nodes.membership_version) for cluster in clusters)
        if stamp != self._order_stamp:
            self._order = {cluster.name: sorted(cluster.nodes.by_id, key=natural_key) for cluster in clusters}
            self._order_stamp = stamp


def _representative_state(states: list[NodeState]) -> NodeState:
    present = dict.fromkeys(states)
    return next((state for state in BAD_STATES if state in present), None) or max(present, key=states.count)
