"""The dashboard's Nodes pane."""

from itertools import zip_longest

from textual import events

from jobtop.text.noderange import fold_names
from jobtop.text.sanitize import sanitize
from jobtop.timing.steps import run_steps
from jobtop.ui.context import UiContext
from jobtop.ui.destinations import NodesInState
from jobtop.ui.glyphs import NODE_GLYPHS
from jobtop.ui.panes.base import Pane
from jobtop.ui.panes.nodemap import NodeMapRenderer
from jobtop.ui.styled_text import Line, fill, join_lines, line_width
from jobtop.ui.widgets.border import Content
from jobtop.ui.widgets.scrollable import clamp
from jobtop.views.base.columns import UNKNOWN
from jobtop.views.base.filters import selection_for
from jobtop.views.base.notes import truncation_notes
from jobtop.views.base.sorting import Sort
from jobtop.views.base.standard_listing import listing_of
from jobtop.views.nodemap import BAD_STATES
from jobtop.views.nodes import NODES
from jobtop.views.states import STATES, StateRow, state_name, state_rows

_ORDER = (*NODE_GLYPHS, "total")
_MIN_MAP_WIDTH = 8


class StatesPane(Pane[StateRow]):
    """A count and a peak for each node state, beside the map."""

    HINTS = ("open", "copy_range")
    view = STATES

    def __init__(self, context: UiContext) -> None:
        super().__init__(context, id="nodes")
        self._cursor = 0
        self._rows_per_column = len(_ORDER)
        self._column_width = 0
        self._count_width = 1
        self._map = NodeMapRenderer()

    @property
    def title(self) -> str:
        return "Nodes"

    def _rows(self) -> list[StateRow]:
        by_state = {row.state: row for row in state_rows(selection_for(self.context.fleet, self.filter))}
        return [by_state[state] for state in _ORDER]

    def current_row(self) -> StateRow | None:
        return self._rows()[self._cursor] if any(cluster.has_data("nodes") for cluster in self.clusters) else None

    def destination_of(self, row: StateRow) -> NodesInState:
        return NodesInState(row.state)

    def move(self, lines: int) -> None:
        self._cursor = clamp(self._cursor + lines, 0, len(_ORDER) - 1)

    def text_to_copy(self) -> str | None:
        state = _ORDER[self._cursor]
        nodes = (node for cluster in self.clusters for node in cluster.nodes.by_id.values())
        return sanitize(fold_names(node.id for node in nodes if state in (node.state, "total"))) or None

    def highlighted_range(self) -> str | None:
        """Return the nodes that the filter matches, or with no such filter, those in the state under the cursor."""
        if self._map.cells.matched_nodes is None:
            return self.text_to_copy()
        listing = listing_of(NODES, self.filter, Sort())
        run_steps(listing.update(self.context.fleet))
        return sanitize(fold_names(row.record.id for row in listing.rows)) or None

    def on_click(self, event: events.Click) -> None:
        has_two_columns = self._rows_per_column < len(_ORDER)
        column = 1 if has_two_columns and event.x - 2 >= self._column_width else 0
        # The second column has one more row: the total.
        if 0 < event.y <= self._rows_per_column + column:
            self.move(column * self._rows_per_column + event.y - 1 - self._cursor)
            self.redraw()
            if event.chain == 2:
                self.action_open()

    def draw_content(self, width: int, height: int) -> Content:
        clusters = self.clusters
        statuses = join_lines([(sanitize(cluster.status), "muted")] for cluster in clusters if cluster.status)
        if not any(cluster.has_data("nodes") for cluster in clusters):
            note = join_lines([self.problem_note(with_reason=False), statuses])
            return Content(self.draw_placeholder("No nodes reported.", width, height), top_note=note)
        rows = self._rows()
        self._count_width = max(self._count_width, len(f"{max(rows[-1].nodes, rows[-1].peak or 0):,}"))
        body = self._draw_tall(rows, width, height) if height >= len(rows) else self._draw_short(rows, width, height)
        cells = self._map.cells
        notes = [
            *truncation_notes(self.view, self.context.fleet),
            "▴ peak" if height < len(rows) else "",
            "" if cells.matched_nodes is None else f"{cells.matched_nodes:,} lit",
            f"{cells.nodes_per_cell:,} nodes a cell" if cells.nodes_per_cell > 1 else "",
        ]
        footnote = join_lines([(note, "muted")] for note in notes if note)
        return Content(body, top_note=join_lines([self.problem_note(), statuses]), bottom_right=footnote)

    def _draw_tall(self, rows: list[StateRow], width: int, height: int) -> list[Line]:
        """Draw one line for each state, with the map beside them."""
        self._rows_per_column = len(rows)
        counts = [self._state_line(row, name_width=13, peak_label="  peak ") for row in rows]
        left = line_width(counts[0]) + 1
        if width - left - 2 < _MIN_MAP_WIDTH:
            return counts
        lines = zip_longest(counts, self._map_lines(width - left - 2, height), range(height))
        return [[*fill(count or [], left), ("│ ", "frame"), *(cells or [])] for count, cells, _ in lines]

    def _draw_short(self, rows: list[StateRow], width: int, height: int) -> list[Line]:
        """Draw the states in two columns, with the map in the space under the first."""
        self._rows_per_column = 4
        first = [self._state_line(row, name_width=11, peak_label=" ▴") for row in rows[:4]]
        self._column_width = left = line_width(first[0]) + 2
        name_width = clamp(width - left - 5 - 2 * self._count_width, 9, 13)
        second = [self._state_line(row, name_width=name_width, peak_label=" ▴") for row in rows[4:]]
        lines = zip_longest([*first, *self._map_lines(left - 2, height - 4)], second)
        return [[*fill(one or [], left), *(other or [])] for one, other in lines]

    def _state_line(self, row: StateRow, *, name_width: int, peak_label: str) -> Line:
        glyph, role = NODE_GLYPHS.get(row.state, (" ", "text"))
        is_alarming = row.nodes and row.state in BAD_STATES
        peak = UNKNOWN if row.peak is None else f"{row.peak:,}"
        name = state_name(self.clusters, row.state)
        if name == "to be removed" and len(name) > name_width:
            name = "to remove"
        count_role = f"bold {role if is_alarming else 'text'}" if row.nodes else "muted"
        line = [
            (f"{glyph} ", role),
            *fill([(name, "text" if row.nodes else "muted")], name_width),
            (f" {row.nodes:>{self._count_width},}", count_role),
            (f"{peak_label}{peak:>{self._count_width}}", "muted"),
        ]
        is_under_cursor = self.is_current and row.state == _ORDER[self._cursor]
        return [(text, f"cursor {role}") for text, role in line] if is_under_cursor else line

    def _map_lines(self, width: int, height: int) -> list[Line]:
        return self._map.lines(self.context.fleet, self.filter, width, max(0, height))
