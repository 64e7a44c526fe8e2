"""The base of the panes that draw their rows in columns."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, TypeVar

from textual import events
from textual.binding import BindingType

from jobtop.text.abbreviation import abbreviate
from jobtop.text.units import format_time
from jobtop.ui.bindings import bind
from jobtop.ui.context import UiContext
from jobtop.ui.panes.listing import ListingPane
from jobtop.ui.styled_text import Line, Span, clip, fill, join_lines, line_width, pad
from jobtop.ui.widgets.border import Content, scroll_thumb
from jobtop.ui.widgets.column_choice import ColumnChoice
from jobtop.ui.widgets.column_layout import COLUMN_GAP, ColumnLayout, ColumnSlot
from jobtop.views.base.columns import DETAIL, TIME, UNKNOWN, Column
from jobtop.views.base.listing import Listing
from jobtop.views.vocabulary import own_headings

R = TypeVar("R")
_ALWAYS_SHOWN = ("id", "state")
_NAMING_COLUMNS = frozenset({"id", "name", "job", "process", "node", "parent", "queue", "source"})
"""The columns whose texts are cut where they differ least, and not at the end."""
_MARK_WIDTH = 2
_BORDER_NOTE_MARGINS = 3
"""The two notes on a border have this many columns fewer than the content."""
_BORDER_NOTE_GAPS = 6


class TablePane(ListingPane[R]):
    """A listing drawn in columns. It chooses those that are worth their room, and draws only the rows in sight."""

    BINDINGS: ClassVar[list[BindingType]] = bind("left", "right")
    HINTS: ClassVar[tuple[str, ...]] = ("open", "sort")
    HEADER_LINES: ClassVar[int] = 1
    """0 for a table without column titles."""
    FOOTER_LINES: ClassVar[int] = 0
    """The lines that belong straight under its last row, as a total does. Any other footer is at the bottom."""

    def __init__(self, context: UiContext, *, id: str | None = None, hidden: Sequence[str] = ()) -> None:
        self._hidden_ids = hidden  # The first listing, which the base makes, needs them.
        super().__init__(context, id=id)
        self.slots: list[ColumnSlot] = []
        """The columns on screen, as of the last redraw."""
        self._source_column = self.view.find_column("source")
        self._row_lines = 0
        self._skipped_columns = 0
        self._columns_off_screen = 0
        self._column_layout = ColumnLayout()
        self._column_choice = ColumnChoice(self.has_value)
        self._own_headings: dict[str, str] = {}
        self._laid_out_for = self.filter
        self._first_click_at: tuple[int, int] | None = None

    # What a subclass may override.

    def row_mark(self, row: R) -> Span:
        """Return the glyph to the left of a row."""
        return (" ", "text")

    def cell_role(self, column: Column[R], row: R) -> str:
        """Return the role, and so the colour, of a known value."""
        return "text"

    def draw_cell(self, slot: ColumnSlot, row: R, text: str) -> Line:
        """Draw a cell's text, exactly as wide as its slot."""
        role = "muted" if text == UNKNOWN else self.cell_role(slot.column, row)
        return [(pad(text, slot.width, right=slot.column.unit.is_quantity), role)]

    def cell_text(self, column: Column[R], row: R) -> str:
        """Return a cell's text, before it is cut to fit."""
        if column.unit is TIME and (moment := column.value(row)) is not None:
            return format_time(moment, self._present_for(row))
        return column.text(row)

    def default_columns(self) -> Sequence[Column[R]]:
        """Return the columns to choose from when the config lists none."""
        return self.view.columns

    def has_value(self, column: Column[R], row: R) -> bool:
        """Return whether a cell says anything. A column is hidden while none of its cells does."""
        return column.value(row) is not None

    def is_hidden_when_repeated(self, column: Column[R]) -> bool:
        """Return whether a column is left out while it is the same in every row."""
        return column.is_recorded and column.priority > 1 and not column.is_reason

    def footer_height(self, height: int) -> int:
        """Return how many lines to keep for `draw_footer`."""
        return 0

    def draw_footer(self, width: int, height: int) -> list[Line]:
        """Return lines to show under the rows."""
        return []

    def texts_to_fit(self, column: Column[R]) -> Sequence[str]:
        """Return what a column must have room for, beside its heading and its cells."""
        return ()

    def alert_note(self) -> Line:
        """Return what must be seen even when its row is not."""
        return []

    def heading_of(self, column: Column[R]) -> str:
        """Return a column's heading, in the sources' own words as of the last redraw."""
        return self._own_headings.get(column.id, column.title)

    # Keys and clicks.

    def text_to_copy(self) -> str | None:
        row = self.current_row()
        columns = [slot.column for slot in self.slots if self.view.find_column(slot.column.id)]
        return None if row is None else "\t".join(column.text(row) for column in columns)

    def shown_column_ids(self) -> set[str]:
        return {slot.column.id for slot in self.slots}

    def action_left(self) -> None:
        self._skipped_columns = max(0, self._skipped_columns - 1)
        self.redraw()

    def action_right(self) -> None:
        if self._columns_off_screen:
            self._skipped_columns += 1
        self.redraw()

    def on_click(self, event: events.Click) -> None:
        is_second = event.chain == 2
        if is_second and (event.x, event.y) != self._first_click_at:
            return  # The first click went to a dialog that has closed since.
        self._first_click_at = None if is_second else (event.x, event.y)
        line = event.y - 1 - self.HEADER_LINES
        if event.y == 1 and self.HEADER_LINES:
            self._sort_by_column_at(event.x - 2 - _MARK_WIDTH)
        elif 0 <= line < min(len(self.rows) - self.top, self._row_lines):
            self.move_cursor(self.top + line - self.cursor)
            self.redraw()
            if is_second:
                self.open_row(self.rows[self.cursor])

    def _sort_by_column_at(self, x: int) -> None:
        for slot in self.slots:
            x -= slot.width + COLUMN_GAP
            if x < 0:
                if column := self.view.find_column(slot.column.id):
                    self.set_sort(self.sort.by(column))
                return

    # Drawing.

    def draw_content(self, width: int, height: int) -> Content:
        if not self.rows:
            return self.draw_empty(width, height)
        self._row_lines = shown = max(1, height - self.HEADER_LINES - self.footer_height(height))
        self.scroll_to_cursor(shown)
        rows = [self.rows[position] for position in range(self.top, min(len(self.rows), self.top + shown))]
        texts = self._lay_out(rows, width - _MARK_WIDTH)
        lines = [self._row_line(row, index, texts, width) for index, row in enumerate(rows)]
        if not self.FOOTER_LINES:
            lines += [[]] * (shown - len(lines))
        header = [self._header_line()] if self.HEADER_LINES and height > 1 else []
        footer_height = height - len(header) - shown
        footer = self.draw_footer(width, footer_height) if footer_height else []
        status = self.status_note()
        more = self._more_columns_hint(width - _BORDER_NOTE_MARGINS - line_width(status))
        if more:
            status = clip(status, width - _BORDER_NOTE_MARGINS - line_width(more))
        repeats = self._repeats_note(rows[0], width - line_width([*status, *more]) - _BORDER_NOTE_GAPS)
        return Content(
            [*header, *lines, *footer],
            top_note=self.problem_note() or self.alert_note(),
            bottom_left=join_lines([status, repeats]),
            bottom_right=more,
            thumb=scroll_thumb(self.top, shown, len(self.rows), first_line=len(header)),
        )

    def _more_columns_hint(self, width: int) -> Line:
        """Count the columns to the right, in a short form if the long one is over this width."""
        if not (self._columns_off_screen and self.is_current):
            return []
        hint = f"{self._columns_off_screen} more →"
        return [(hint if len(hint) <= width else f"{self._columns_off_screen} →", "muted")]

    def _present_for(self, row: R) -> float:
        """Return the present time by the clock of the row's source. A time on another day is shown with its date."""
        clusters = self.context.live_fleet.clusters
        cluster = clusters.get(self._source_column.value(row)) if self._source_column else None
        return cluster.clock.now if cluster else self.context.playback.history.end

    def _new_listing(self) -> Listing[R]:
        listing = super()._new_listing()
        if not listing.is_packed:
            listing.compared_columns = list(filter(self.is_hidden_when_repeated, self._candidate_columns()))
        return listing

    def _candidate_columns(self) -> list[Column[R]]:
        """Return the columns to choose among: the config's or the defaults, and the sorted one."""
        chosen = self.context.preferences.columns.get(self.view.name)
        if chosen:
            # The user's own list, which a narrow screen cuts from the right.
            listed = enumerate(map(self.view.column, chosen), 1)
            columns = [replace(column, priority=priority, is_reason=False) for priority, column in listed]
        else:
            hidden = self._hidden_ids if len(self.context.fleet.clusters) > 1 else (*self._hidden_ids, "source")
            columns = [column for column in self.default_columns() if column.id not in hidden]
            columns = [column for column in columns if column.priority < DETAIL]
            columns.sort(key=lambda column: column.is_reason)
        if self.sort.column and all(column.id != self.sort.column.id for column in columns):
            columns.append(self.sort.column)
        return columns

    def _useful_columns(self, rows: Sequence[R]) -> list[Column[R]]:
        """Return the candidates, without the default ones that are empty or the same in every row."""
        candidates = self._candidate_columns()
        if self.context.preferences.columns.get(self.view.name):
            return candidates
        lasting = {*_ALWAYS_SHOWN, self.sort.column.id if self.sort.column else None}
        useful = self._column_choice.choose([each for each in candidates if each.id not in lasting], self.listing, rows)
        return [column for column in candidates if column.id in lasting or column in useful] or candidates[:1]

    def _lay_out(self, rows: Sequence[R], width: int) -> dict[str, Sequence[str]]:
        """Choose the columns. Return each one's text for each row."""
        if self._laid_out_for is not self.listing.query:
            # Under another filter, other columns are empty.
            self._laid_out_for, self._column_layout = self.listing.query, ColumnLayout()
            self._column_choice = ColumnChoice(self.has_value)
        self._own_headings = own_headings(self.view, self.context.fleet, self.clusters)
        useful = self._useful_columns(rows)
        # The first column stays when the others are scrolled sideways.
        columns = useful[:1] + useful[1 + self._skipped_columns :]
        texts: dict[str, Sequence[str]] = {each.id: [self.cell_text(each, row) for row in rows] for each in columns}
        for column in columns:
            self._column_layout.widen(
                column, [self._heading_with_arrow(column), *texts[column.id], *self.texts_to_fit(column)]
            )
        self.slots = self._column_layout.fit(columns, width, next(filter(self._is_sorted_by, columns), None))
        self._columns_off_screen = len(columns) - len(self.slots)
        for column, slot_width in self.slots:
            if column.id in _NAMING_COLUMNS:
                texts[column.id] = abbreviate(texts[column.id], slot_width)
        return texts

    def _repeats_note(self, row: R, width: int) -> Line:
        """Give the values of the columns that are left out for being the same in every row, as far as they fit."""
        note: Line = []
        columns = [column for column in self.listing.compared_columns if column.id in self._column_choice.repeats]
        for column in sorted(columns, key=lambda column: column.priority):
            longer = join_lines([note, [(f"{self.heading_of(column).lower()} {self.cell_text(column, row)}", "muted")]])
            if line_width(longer) <= width:
                note = longer
        return note

    def _is_sorted_by(self, column: Column[R]) -> bool:
        return self.sort.column is not None and column.id == self.sort.column.id

    def _heading_with_arrow(self, column: Column[R]) -> str:
        arrow = "▾" if self.sort.is_reversed else "▴"
        return self.heading_of(column) + (arrow if self._is_sorted_by(column) else "")

    def _header_line(self) -> Line:
        line: Line = [(" " * _MARK_WIDTH, "text")]
        for column, width in self.slots:
            text = pad(self._heading_with_arrow(column), width, right=column.unit.is_quantity)
            line.append((text + " " * COLUMN_GAP, "bold primary" if self._is_sorted_by(column) else "bold muted"))
        last_text, last_role = line.pop()
        return [*line, (last_text.rstrip(), last_role)]

    def _row_line(self, row: R, index: int, texts: dict[str, Sequence[str]], width: int) -> Line:
        cells = (self.draw_cell(slot, row, texts[slot.column.id][index]) for slot in self.slots)
        line = [self.row_mark(row), (" ", "text"), *join_lines(cells, (" " * COLUMN_GAP, "text"))]
        if self.is_current and self.top + index == self.cursor:
            return [(text, f"cursor {role}") for text, role in fill(line, width)]
        return line


def name_adds_to_id(name: str | None, record_id: str) -> bool:
    """Return whether a name says more than an id, as it does not in `train` and `ml/train`."""
    return name is not None and name != record_id and not record_id.endswith(f"/{name}")
