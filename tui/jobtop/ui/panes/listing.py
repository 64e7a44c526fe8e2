"""The base of the panes that list a view's rows under a cursor."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import ClassVar, TypeVar

from textual.binding import BindingType

from jobtop.query.terms import LABEL_PREFIX, Query
from jobtop.text.plurals import pluralize
from jobtop.text.sanitize import sanitize
from jobtop.text.units import format_age
from jobtop.ui.bindings import bind
from jobtop.ui.context import UiContext
from jobtop.ui.destinations import Destination, RowDetails, RowsOfView
from jobtop.ui.panes.base import Pane
from jobtop.ui.styled_text import Line, join_lines
from jobtop.ui.widgets.border import Content
from jobtop.ui.widgets.listing_updater import ListingUpdater
from jobtop.ui.widgets.scrollable import clamp
from jobtop.views.base.columns import FLAG
from jobtop.views.base.listing import Listing
from jobtop.views.base.notes import truncation_notes
from jobtop.views.base.sorting import Sort
from jobtop.views.base.standard_listing import listing_of
from jobtop.views.base.view import EmptyReason
from jobtop.views.base.words import Noun, noun_of
from jobtop.views.vocabulary import own_headings

R = TypeVar("R")
_NOTABLE_LAG_S = 1
_DEFAULT_ORDER_REVERSED = Sort(None, is_reversed=True)


class ListingPane(Pane[R]):
    """Keeps a listing current, and its cursor on one row as the others move. A subclass draws the rows."""

    BINDINGS: ClassVar[list[BindingType]] = bind("reverse")

    def __init__(self, context: UiContext, *, id: str | None = None) -> None:
        super().__init__(context, id=id)
        self.cursor = 0
        self.top = 0
        """The position of the first row in sight."""
        self.selected_key: Hashable = None
        """The row that the user put the cursor on. Until they do, it rests at `default_position`."""
        self._updater = ListingUpdater(self, self._new_listing(), self.after_update)

    # What a subclass may override.

    def make_listing(self) -> Listing[R]:
        """Return a new listing under the pane's filter and sort."""
        return listing_of(self.view, self.filter, self.sort)

    def position_note(self) -> Line:
        """Return the note on the bottom border, which counts the rows."""
        return [(pluralize(len(self.rows), *self.noun), "muted")] if self.rows else []

    def rows_note(self) -> Line:
        """Return what the bottom border says of the view's notes on its rows."""
        return join_lines([(note, "warning")] for note in self.listing.notes)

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
        headings = own_headings(self.view, self.context.fleet, self.clusters)
        for column in self.view.columns:
            value, name = column.value(row), headings.get(column.id, column.id).lower()
            if column.id == "labels" and self.view.labels_from and value:
                fields |= {sanitize(LABEL_PREFIX + name): sanitize(text) for name, text in sorted(value.items())}
            else:
                fields[name] = FLAG.format(value) if isinstance(value, bool) else column.text(row)
        return fields

    def details_of(self, row: R) -> RowDetails:
        """Return the destination that shows every field of a row."""
        title = self.view.row_title if self.noun == self.view.noun else self.noun.singular.capitalize()
        return RowDetails(title, partial(self.detail_fields, row))

    @property
    def noun(self) -> Noun:
        """What the sources call a row."""
        return noun_of(self.view, self.clusters)

    @property
    def title(self) -> str:
        return self.view.title if self.noun == self.view.noun else self.noun.plural.capitalize()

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

    def action_reverse(self) -> None:
        self.set_sort(self.sort._replace(is_reversed=not self.sort.is_reversed))

    def scroll_to_cursor(self, rows_in_sight: int) -> None:
        """Move `top` as little as brings the cursor into sight."""
        top = clamp(self.top, self.cursor - rows_in_sight + 1, self.cursor)
        self.top = clamp(top, 0, len(self.rows) - rows_in_sight)

    def _new_listing(self) -> Listing[R]:
        return self.make_listing()

    # What it says beside the rows, or in their place.

    def empty_reason(self) -> EmptyReason:
        return EmptyReason("Working…") if self.is_switching else super().empty_reason()

    def folded_summary(self) -> Line:
        """Count the rows, if there are some but no room for them."""
        return [(pluralize(len(self.rows), *self.noun), "muted")] if self.rows else super().folded_summary()

    def draw_empty(self, width: int, height: int) -> Content:
        """Draw the content while there are no rows."""
        return Content(
            self.draw_placeholder(width, height),
            top_note=self.problem_note(with_reason=False),
            bottom_left=join_lines([self._lag_note(), self._view_notes()]),
            bottom_right=self.position_note(),
        )

    def status_note(self) -> Line:
        """Draw the note on the bottom border: the count of rows, how current they are, and which are missing."""
        notes = [[("working…", "warning")]] if self._updater.is_switching else [self._lag_note(), self.position_note()]
        if self.sort == _DEFAULT_ORDER_REVERSED:
            notes.append([("reversed", "accent")])
        return join_lines([*notes, self._view_notes()])

    def _lag_note(self) -> Line:
        lag_s = self._updater.lag_s
        return [(f"{format_age(lag_s)} behind", "bold warning")] if lag_s >= _NOTABLE_LAG_S else []

    def _view_notes(self) -> Line:
        limits = ([(note, "warning")] for note in truncation_notes(self.view, self.context.fleet))
        return join_lines([self.rows_note(), *limits])
