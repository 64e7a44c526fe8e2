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
from jobtop.ui.panes.nodemap import NodeMapRenderer, lines_for_map
from jobtop.ui.styled_text import Line, fill, join_lines, line_width, pad, text_width
from jobtop.ui.widgets.border import BORDER_LINES, Content
from jobtop.ui.widgets.scrollable import clamp
from jobtop.views.base.columns import UNKNOWN
from jobtop.views.base.filters import selection_for
from jobtop.views.base.notes import truncation_notes
from jobtop.views.base.sorting import Sort
from jobtop.views.base.standard_listing import listing_of
from jobtop.views.base.words import word_for
from jobtop.views.nodemap import BAD_STATES
from jobtop.views.nodes import NODES
from jobtop.views.states import STATES, StateRow, state_name, state_rows

_ORDER = (*NODE_GLYPHS, "total")
_MIN_MAP_WIDTH = 8
_MAX_NAME_WIDTH = 13
_USUAL_COUNTS_WIDTH = 28
"""About how much of the pane's width the border and the counts take from the map."""


class StatesPane(Pane[StateRow]):
    """A count and a peak for each node state, beside the map. Only the zoom shows states that no node has been in."""

    HINTS = ("open", "copy_range")
    view = STATES

    def __init__(self, context: UiContext) -> None:
        super().__init__(context, id="nodes")
        self._selected_state: str | None = None
        """The state that the user put the cursor on. Until they do, it rests on the first."""
        self._columns: list[list[StateRow]] = []
        """The rows in each column, as of the last redraw."""
        self._second_column_x = 0
        self._count_width = 1
        self._map = NodeMapRenderer()

    @property
    def title(self) -> str:
        return word_for("node", self.clusters).plural.capitalize()

    @property
    def _has_data(self) -> bool:
        return any(cluster.has_data("nodes") for cluster in self.clusters)

    def _rows(self) -> list[StateRow]:
        selection = selection_for(self.context.fleet, self.filter)
        by_state = {row.state: row for row in state_rows(selection)}

        def is_shown(state: str) -> bool:
            has_been_seen = any(cluster.nodes.peaks.highest.get(state) for cluster in selection.clusters)
            return self.is_zoomed or state == "total" or has_been_seen or by_state[state].nodes > 0

        return [by_state[state] for state in _ORDER if is_shown(state)]

    def _cursor_in(self, rows: list[StateRow]) -> int:
        return next((position for position, row in enumerate(rows) if row.state == self._selected_state), 0)

    def current_row(self) -> StateRow | None:
        rows = self._rows()
        return rows[self._cursor_in(rows)] if self._has_data else None

    def destination_of(self, row: StateRow) -> NodesInState:
        return NodesInState(row.state)

    def move(self, lines: int) -> None:
        rows = self._rows()
        self._selected_state = rows[clamp(self._cursor_in(rows) + lines, 0, len(rows) - 1)].state

    def text_to_copy(self) -> str | None:
        if (row := self.current_row()) is None:
            return None
        nodes = (node for cluster in self.clusters for node in cluster.nodes.by_id.values())
        return sanitize(fold_names(node.id for node in nodes if row.state in (node.state, "total"))) or None

    def highlighted_range(self) -> str | None:
        """Return the nodes that the filter matches, or with no such filter, those in the state under the cursor."""
        if self._map.cells.matched_nodes is None:
            return self.text_to_copy()
        listing = listing_of(NODES, self.filter, Sort())
        run_steps(listing.update(self.context.fleet))
        return sanitize(fold_names(row.record.id for row in listing.rows)) or None

    def on_click(self, event: events.Click) -> None:
        if not self._columns:
            return
        rows = self._columns[-1 if event.x - 2 >= self._second_column_x else 0]
        if 0 < event.y <= len(rows):
            self._selected_state = rows[event.y - 1].state
            self.redraw()
            if event.chain == 2:
                self.action_open()

    def wanted_height(self, width: int) -> int:
        if not self._has_data:
            return self.empty_height(width)
        rows = self._rows()
        map_lines = lines_for_map(rows[-1].nodes, width - _USUAL_COUNTS_WIDTH, max_named=len(_ORDER))
        return max(len(rows) + BORDER_LINES, min(map_lines + BORDER_LINES, self.app.size.height // 4))

    def title_only_note(self) -> Line:
        return join_lines([super().title_only_note(), self._statuses()])

    def _statuses(self) -> Line:
        return join_lines([(sanitize(cluster.status), "muted")] for cluster in self.clusters if cluster.status)

    def draw_content(self, width: int, height: int) -> Content:
        if not self._has_data:
            self._columns = []
            note = join_lines([self.problem_note(with_reason=False), self._statuses()])
            return Content(self.draw_placeholder(width, height), top_note=note)
        rows = self._rows()
        self._count_width = max(self._count_width, len(f"{max(rows[-1].nodes, rows[-1].peak or 0):,}"))
        body = self._draw_tall(rows, width, height) if height >= len(rows) else self._draw_short(rows, width, height)
        cells = self._map.cells
        nodes = word_for("node", self.clusters).plural
        notes = [
            *truncation_notes(self.view, self.context.fleet),
            "▴ peak" if height < len(rows) else "",
            self._highlight_note(),
            f"{cells.nodes_per_cell:,} {nodes} a cell" if cells.nodes_per_cell > 1 else "",
        ]
        footnote = join_lines([(note, "muted")] for note in notes if note)
        return Content(body, top_note=join_lines([self.problem_note(), self._statuses()]), bottom_right=footnote)

    def _highlight_note(self) -> str:
        matched = self._map.cells.matched_nodes
        if matched is None:
            return ""
        return f"{matched:,} highlighted" if matched else "none match the filter"

    def _draw_tall(self, rows: list[StateRow], width: int, height: int) -> list[Line]:
        """Draw one line for each state, with the map beside them."""
        self._columns = [rows]
        counts = self._draw_column(rows, rows[self._cursor_in(rows)], _MAX_NAME_WIDTH, peak_label="  peak ")
        left = line_width(counts[0]) + 1
        if width - left - 2 < _MIN_MAP_WIDTH:
            return counts
        lines = zip_longest(counts, self._map_lines(width - left - 2, height), range(height))
        return [[*fill(count or [], left), ("│ ", "frame"), *(cells or [])] for count, cells, _ in lines]

    def _draw_short(self, rows: list[StateRow], width: int, height: int) -> list[Line]:
        """Draw the states in two columns, with the map in the space under them."""
        self._columns = [rows[: len(rows) // 2], rows[len(rows) // 2 :]]
        current = rows[self._cursor_in(rows)]
        first = self._draw_column(self._columns[0], current, _MAX_NAME_WIDTH - 2, peak_label=" ▴")
        self._second_column_x = left = line_width(first[0]) + 2 if first else 0
        name_width = clamp(width - left - 5 - 2 * self._count_width, 9, _MAX_NAME_WIDTH)
        second = self._draw_column(self._columns[1], current, name_width, peak_label=" ▴")
        under_both = []
        if height > len(second):
            under_both = self._map_lines(width, height - len(second))
        else:
            first += self._map_lines(left - 2, height - len(first))
        return [[*fill(one or [], left), *(other or [])] for one, other in zip_longest(first, second)] + under_both

    def _draw_column(
        self, rows: list[StateRow], current: StateRow, max_name_width: int, *, peak_label: str
    ) -> list[Line]:
        """Draw a line for each state, with the cursor on `current` if it is among them."""
        clusters = self.clusters
        names = [state_name(clusters, row.state) for row in rows]
        names = ["to remove" if name == "to be removed" and len(name) > max_name_width else name for name in names]
        name_width = min(max_name_width, max(map(text_width, names), default=0))
        lines = []
        for row, name in zip(rows, names, strict=True):
            line = self._state_line(row, pad(name, name_width), peak_label)
            is_under_cursor = self.is_current and row is current
            lines.append([(text, f"cursor {role}") for text, role in line] if is_under_cursor else line)
        return lines

    def _state_line(self, row: StateRow, name: str, peak_label: str) -> Line:
        glyph, role = NODE_GLYPHS.get(row.state, (" ", "text"))
        is_alarming = row.nodes and row.state in BAD_STATES
        peak = UNKNOWN if row.peak is None else f"{row.peak:,}"
        count_role = f"bold {role if is_alarming else 'text'}" if row.nodes else "muted"
        return [
            (f"{glyph} ", role),
            (name, "text" if row.nodes else "muted"),
            (f" {row.nodes:>{self._count_width},}", count_role),
            (f"{peak_label}{peak:>{self._count_width}}", "muted"),
        ]

    def _map_lines(self, width: int, height: int) -> list[Line]:
        lines = self._map.lines(self.context.fleet, self.filter, width, max(0, height))
        return lines if lines or height <= 0 else [[(self.empty_reason().summary, "muted")]]
