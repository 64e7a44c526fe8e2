"""The table that every list of rows is shown in."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar, TypeVar

from textual import events
from textual.binding import BindingType

from jobtop.query.terms import LABEL_PREFIX, Query
from jobtop.text.abbreviation import abbreviate
from jobtop.text.plurals import pluralize
from jobtop.text.sanitize import sanitize
from jobtop.text.units import format_age, format_time
from jobtop.ui.bindings import bind
from jobtop.ui.context import UiContext
from jobtop.ui.destinations import Destination, RowDetails, RowsOfView
from jobtop.ui.panes.base import Pane
from jobtop.ui.styled_text import Line, Span, clip, fill, join_lines, line_width, pad
from jobtop.ui.widgets.border import Content, scroll_thumb
from jobtop.ui.widgets.column_choice import ColumnChoice
from jobtop.ui.widgets.column_layout import COLUMN_GAP, ColumnLayout, ColumnSlot
from jobtop.ui.widgets.listing_updater import ListingUpdater
from jobtop.ui.widgets.scrollable import clamp
from jobtop.views.base.columns import DETAIL, FLAG, TIME, UNKNOWN, Column
from jobtop.views.base.filters import applies_to
from jobtop.views.base.listing import Listing
from jobtop.views.base.notes import truncation_notes
from jobtop.views.base.sorting import Sort
from jobtop.views.base.standard_listing import listing_of
from jobtop.views.base.view import View
from jobtop.views.base.words import Noun, noun_of
from jobtop.views.vocabulary import own_headings

R = TypeVar("R")
_ALWAYS_SHOWN = ("id", "state")
_NAMING_COLUMNS = frozenset({"id", "name", "job", "process", "node", "parent", "queue", "source"})
"""The columns whose texts are cut where they differ least, and not at the end."""
_MARK_WIDTH = 2
_BORDER_NOTE_MARGINS = 3
"""The two notes on a border have this many columns fewer than the content."""
_BORDER_NOTE_GAPS = 6
_NOTABLE_LAG_S = 1
_DEFAULT_ORDER_REVERSED = Sort(None, is_reversed=True)


class TablePane(Pane[R]):
    """A pane of rows and columns. It draws only the rows in sight, and its cursor stays on a row as others move."""

    BINDINGS: ClassVar[list[BindingType]] = bind("left", "right", "reverse")
    HINTS: ClassVar[tuple[str, ...]] = ("open", "sort")
    HEADER_LINES: ClassVar[int] = 1
    """0 for a table without column titles."""
    FOOTER_LINES: ClassVar[int] = 0
    """The lines that belong straight under its last row, as a total does. Any other footer is at the bottom."""

    def __init__(self, context: UiContext, *, id: str | None = None, hidden: Sequence[str] = ()) -> None:
        super().__init__(context, id=id)
        self.cursor = 0
        self.top = 0
        """The position of the first row in sight."""
        self.slots: list[ColumnSlot] = []
        """The columns on screen, as of the last redraw."""
        self._hidden_ids = hidden
        self._source_column = self.view.find_column("source")
        self.selected_key: Hashable = None
        """The row that the user put the cursor on. Until they do, it rests at `default_position`."""
        self._row_lines = 0
        self._skipped_columns = 0
        self._columns_off_screen = 0
        self._column_layout = ColumnLayout()
        self._column_choice = ColumnChoice(self.has_value)
        self._own_headings: dict[str, str] = {}
        self._laid_out_for = self.filter
        self._updater = ListingUpdater(self, self._new_listing(), self.after_update)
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
        """Return whether a cell says anything. A column goes while none of its cells does."""
        return column.value(row) is not None

    def goes_when_repeated(self, column: Column[R]) -> bool:
        """Return whether a column is left out while it is the same in every row."""
        return column.is_recorded and column.priority > 1 and not column.is_reason

    def make_listing(self) -> Listing[R]:
        """Return a new listing under the pane's filter and sort."""
        return listing_of(self.view, self.filter, self.sort)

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

    def position_note(self) -> Line:
        """Return the note on the bottom border, which counts the rows."""
        return [(pluralize(len(self.rows), *self.noun), "muted")] if self.rows else []

    @property
    def default_position(self) -> int:
        """Where the cursor rests until the user moves it."""
        return 0

    def destination_of(self, row: R) -> Destination:
        """Return the rows that the view drills down to, or else the row's details."""
        if drill_down := self.view.drill_down(row):
            return RowsOfView(drill_down.view, drill_down.terms, drill_down.label, group_view=self.view)
        return self.details_of(row)

    def detail_fields(self, row: R) -> dict[str, str]:
        """Return the name and text of each field in a row's details."""
        fields: dict[str, str] = {}
        for column in self.view.columns:
            value, name = column.value(row), self._own_headings.get(column.id, column.id).lower()
            if column.id == "labels" and self.view.labels_from and value:
                fields |= {sanitize(LABEL_PREFIX + name): sanitize(text) for name, text in sorted(value.items())}
            else:
                fields[name] = FLAG.format(value) if isinstance(value, bool) else column.text(row)
        return fields

    # The sources' own words.

    @property
    def noun(self) -> Noun:
        """What the sources call a row."""
        return noun_of(self.view, self.clusters)

    @property
    def title(self) -> str:
        return self.view.title if self.noun == self.view.noun else self.noun.plural.capitalize()

    def heading_of(self, column: Column[R]) -> str:
        """Return a column's heading, in the sources' own words as of the last redraw."""
        return self._own_headings.get(column.id, column.title)

    # Rows and the cursor.

    @property
    def listing(self) -> Listing[R]:
        """The listing on screen, which is still the old one while a new filter or sort is worked out."""
        return self._updater.shown

    @property
    def rows(self) -> Sequence[R]:
        """All rows on screen or within scrolling, in order."""
        return self.listing.rows

    @property
    def is_switching(self) -> bool:
        """Whether the rows of a new filter or sort are still being worked out."""
        return self._updater.is_switching

    def current_row(self) -> R | None:
        self._updater.try_finish_switch()
        return self.rows[self.cursor] if self.rows else None

    def set_filter(self, query: Query) -> None:
        if query != self.filter:
            self.filter = query
            self._updater.switch_to(self._new_listing())

    def set_sort(self, sort: Sort) -> None:
        """Sort the rows, and return the cursor to its default position."""
        self.sort, self.selected_key = sort, None
        self._updater.switch_to(self._new_listing())
        self.update_from_model()

    def update_from_model(self) -> None:
        self._updater.update(self.context.fleet)
        self.redraw()

    def after_update(self) -> None:
        """Move the cursor to the selected row's new position, and keep it on the same line of the screen."""
        position = self.default_position
        if self.selected_key is not None:
            found = self.listing.position_of(self.selected_key, self.cursor)
            position = self.cursor if found is None else found
        position = clamp(position, 0, len(self.rows) - 1)
        # A table that shows its first row goes on doing so, or a new slowest or largest would arrive out of sight.
        stays_at_top = self.top == 0 and self.sort != _DEFAULT_ORDER_REVERSED
        self.top = 0 if stays_at_top else max(0, self.top + position - self.cursor)
        self.cursor = position

    def move(self, lines: int) -> None:
        self._updater.after_switch(partial(self.move_cursor, lines))

    def move_cursor(self, lines: int) -> None:
        """Move among the rows that are on screen now."""
        self.cursor = clamp(self.cursor + lines, 0, len(self.rows) - 1)
        self.selected_key = self.view.key(self.rows[self.cursor]) if self.rows else None

    def select_row(self, key: Hashable) -> None:
        """Put the cursor on the row with this key, once the rows are ready."""

        def move_there() -> None:
            if (position := self.listing.position_of(key, self.cursor)) is not None:
                self.move_cursor(position - self.cursor)

        self._updater.after_switch(move_there)

    def action_open(self) -> None:
        self._updater.after_switch(self._open_current_row)

    def _open_current_row(self) -> None:
        # If the rows took long to come, the user may have gone elsewhere.
        if self.rows and self.is_current and self.screen.is_active:
            self.open_row(self.rows[self.cursor])

    def text_to_copy(self) -> str | None:
        row = self.current_row()
        columns = [slot.column for slot in self.slots if self.view.find_column(slot.column.id)]
        return None if row is None else "\t".join(column.text(row) for column in columns)

    def details_of(self, row: R) -> RowDetails:
        """Return the destination that shows every field of a row."""
        title = self.view.row_title if self.noun == self.view.noun else self.noun.singular.capitalize()
        return RowDetails(title, partial(self.detail_fields, row))

    def shown_column_ids(self) -> set[str]:
        return {slot.column.id for slot in self.slots}

    def action_reverse(self) -> None:
        self.set_sort(self.sort._replace(is_reversed=not self.sort.is_reversed))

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
        notes = join_lines(
            [(note, "warning")] for note in (*self.listing.notes, *truncation_notes(self.view, self.context.fleet))
        )
        if not self.rows:
            return Content(
                self.draw_placeholder(self.empty_message(), width, height),
                top_note=self.problem_note(with_reason=False),
                bottom_left=join_lines([self._lag_note(), notes]),
                bottom_right=self.position_note(),
            )
        self._row_lines = shown = max(1, height - self.HEADER_LINES - self.footer_height(height))
        self.top = clamp(clamp(self.top, self.cursor - shown + 1, self.cursor), 0, len(self.rows) - shown)
        rows = [self.rows[position] for position in range(self.top, min(len(self.rows), self.top + shown))]
        texts = self._lay_out(rows, width - _MARK_WIDTH)
        lines = [self._row_line(row, index, texts, width) for index, row in enumerate(rows)]
        if not self.FOOTER_LINES:
            lines += [[]] * (shown - len(lines))
        header = [self._header_line()] * min(self.HEADER_LINES, height - 1)
        footer_height = height - len(header) - shown
        footer = self.draw_footer(width, footer_height) if footer_height else []
        status = join_lines([self._status_note(), notes])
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

    def _status_note(self) -> Line:
        notes = [[("working…", "warning")]] if self._updater.is_switching else [self._lag_note(), self.position_note()]
        if self.sort == _DEFAULT_ORDER_REVERSED:
            notes.append([("reversed", "accent")])
        return join_lines(notes)

    def _present_for(self, row: R) -> float:
        """Return the present time by the clock of the row's source. A time on another day is shown with its date."""
        clusters = self.context.live_fleet.clusters
        cluster = clusters.get(self._source_column.value(row)) if self._source_column else None
        return cluster.clock.now if cluster else self.context.playback.history.end

    def _lag_note(self) -> Line:
        lag_s = self._updater.lag_s
        return [(f"{format_age(lag_s)} behind", "bold warning")] if lag_s >= _NOTABLE_LAG_S else []

    def empty_message(self) -> str:
        """Return why there are no rows."""
        if self._updater.is_switching:
            return "Working…"
        if any(applies_to(self.view, self.context.fleet, term) for term in self.filter.as_typed.terms):
            return f"No {self.noun.plural} match the filter. {self.context.key_label('back')} drops it."
        return f"No {self.noun.plural} {'here' if self.filter.has_positive_term else 'reported'}."

    def folded_message(self) -> str:
        """Count the rows, if there are some but no room for them."""
        return pluralize(len(self.rows), *self.noun) if self.rows else self.empty_message()

    def _new_listing(self) -> Listing[R]:
        listing = self.make_listing()
        if not listing.is_packed:
            listing.compared_columns = list(filter(self.goes_when_repeated, self._candidate_columns()))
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


class ViewTable(TablePane[R]):
    """A plain table of any view, drawn only from what the view says of itself."""

    def __init__(self, context: UiContext, view: View[R]) -> None:
        self.view = view
        super().__init__(context, id="view-table")
