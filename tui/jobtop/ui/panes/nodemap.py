"""The map inside the dashboard's Nodes pane."""

from collections.abc import Callable, Hashable, Sequence
from itertools import islice
from math import ceil
from time import perf_counter

from jobtop.model.fleet import Fleet
from jobtop.protocol.events import Node
from jobtop.query.terms import Query
from jobtop.text.sanitize import sanitize
from jobtop.text.sorting import natural_key
from jobtop.text.units import format_number, format_size
from jobtop.timing.throttle import Throttle
from jobtop.ui.glyphs import NODE_GLYPHS
from jobtop.ui.styled_text import Line, join_lines, merge_spans, pad, shorten, text_width
from jobtop.views.base.filters import selection_for
from jobtop.views.base.sorting import Sort
from jobtop.views.base.standard_listing import stamp_of
from jobtop.views.nodemap import BAD_STATES, MapCell, MapCells, NodeMap
from jobtop.views.nodes import NODES

_MIN_LIST_WIDTH = 36
_THROTTLE = Throttle(100, longest_s=10)
"""The counts are always current. The map of a big cluster may wait, so that it takes at most 1% of the time."""


def lines_for_map(node_count: int, width: int, max_named: int) -> int:
    """Return the lines that a map could fill: one for each node if they can be named, else a spaced cell for each."""
    if node_count <= max_named and width >= _MIN_LIST_WIDTH:
        return node_count
    return ceil(node_count / max(1, width // 2))


class NodeMapRenderer:
    """Draws nodes as a grid of cells, or by name if they are few, and caches the lines."""

    def __init__(self) -> None:
        self.cells = MapCells()
        self._map = NodeMap()
        self._lines: list[Line] = []
        self._shape: Hashable = None
        self._stamp: Hashable = None
        self._rest_until = 0.0

    def lines(self, fleet: Fleet, query: Query, width: int, height: int) -> list[Line]:
        """Return the map. A new size or filter redraws it at once; a change in the nodes waits for the throttle."""
        began, shape = perf_counter(), (fleet, query, width, height)
        stamp = stamp_of(NODES, fleet, query, Sort())
        if shape != self._shape or (stamp != self._stamp and began >= self._rest_until):
            self.cells = self._map.cells(fleet, query, width * height) if height > 0 else MapCells()
            clusters = selection_for(fleet, query).clusters
            nodes = [node for cluster in clusters for node in islice(cluster.nodes.by_id.values(), height + 1)]
            has_room_to_name = len(nodes) <= height and width >= _MIN_LIST_WIDTH and self.cells.matched_nodes is None
            self._lines = (
                _draw_node_list(nodes, width) if has_room_to_name else _draw_cells(self.cells.cells, width, height)
            )
            self._shape, self._stamp = shape, stamp
            self._rest_until = began + _THROTTLE.rest_s(perf_counter() - began)
        return self._lines


def _draw_node_list(nodes: Sequence[Node], width: int) -> list[Line]:
    """Draw a line for each node, with its reason, CPU and memory."""
    names = {node.id: shorten(sanitize(node.id), max(14, width // 2)) for node in nodes}
    name_width = max(map(text_width, names.values()), default=0)

    def draw_usage(label: str, used: float | None, total: float | None, text: Callable[[float], str]) -> Line:
        return [] if used is None or not total else [(f"{label} ", "muted"), (f"{text(used)}/{text(total)}", "text")]

    lines = []
    for node in sorted(nodes, key=lambda node: natural_key(node.id)):
        glyph, role = NODE_GLYPHS[node.state]
        pieces = [
            [(f"{glyph} ", role), (pad(names[node.id], name_width), "text")],
            [(sanitize(node.reason), role)] if node.reason else [],
            draw_usage("cpu", node.cpus_used, node.cpus, lambda cores: format_number(round(cores, 1))),
            draw_usage("mem", node.memory_used_bytes, node.memory_bytes, format_size),
        ]
        lines.append(join_lines(pieces, ("  ", "text")))
    return lines


def _draw_cells(cells: Sequence[MapCell], width: int, height: int) -> list[Line]:
    if not cells:
        return []
    # Cells look square with a space after each, so use one where there is room.
    space = " " if len(cells) <= width // 2 * height else ""
    per_line = min(width // (1 + len(space)), max(16, 8 * ceil(len(cells) / height / 8)))
    return [
        merge_spans((NODE_GLYPHS[cell.state][0] + space, _cell_role(cell)) for cell in cells[start : start + per_line])
        for start in range(0, len(cells), per_line)
    ]


def _cell_role(cell: MapCell) -> str:
    """Dim a cell that the filter does not match, unless it is in a bad state."""
    return NODE_GLYPHS[cell.state][1] if cell.is_matched or cell.state in BAD_STATES else "frame"
