"""The base of the panes."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Generic, TypeVar

from textual import events
from textual.binding import BindingType
from textual.message import Message

from jobtop.model.cluster import Cluster
from jobtop.model.fleet import Fleet
from jobtop.query.terms import Query, Term
from jobtop.text.sanitize import sanitize
from jobtop.ui.bindings import bind
from jobtop.ui.context import UiContext
from jobtop.ui.destinations import Destination, Navigate
from jobtop.ui.glyphs import PROBLEM_GLYPHS
from jobtop.ui.styled_text import Line, centre_lines, flow, join_lines, line_width, shorten, wrap
from jobtop.ui.widgets.border import BORDER_LINES, TITLE_ONLY, TITLE_ONLY_MARGINS
from jobtop.ui.widgets.footer import Hint, advice_words
from jobtop.ui.widgets.scrollable import Scrollable
from jobtop.views.base.filters import matches_source
from jobtop.views.base.notes import SEE_SOURCES, explain_empty, truncation_notes
from jobtop.views.base.sorting import Sort
from jobtop.views.base.view import EmptyReason, View
from jobtop.views.health import SourceProblem, source_problems

R = TypeVar("R")
_NAME_WIDTH = 16
_HEADING_X = 2
_CONTENT_MARGINS = 4
_TAB_SEPARATOR = (" · ", "muted")


class CopyText(Message):
    """Asks the screen to send a text to the clipboard, or to say that there is none."""

    def __init__(self, text: str | None) -> None:
        super().__init__()
        self.text = text


class ShowMessage(Message):
    """Asks the screen to say something in its footer."""

    def __init__(self, text: str) -> None:
        super().__init__()
        self.text = text


class ShowTab(Message):
    """Asks the screen to make a tab the current pane."""

    def __init__(self, pane: "Pane[Any]") -> None:
        super().__init__()
        self.pane = pane


class Pane(Scrollable, Generic[R]):
    """A numbered, bordered area that shows one view under the screen's filter, and says where its rows lead."""

    BINDINGS: ClassVar[list[BindingType]] = bind("open")
    HINTS: ClassVar[tuple[str, ...]] = ("open",)
    """The actions that the footer offers for this pane, the most useful first."""
    LEADING_HINTS: ClassVar[tuple[Hint, ...]] = ()
    """The hints for keys that mean something else in this pane. They go before the screen's."""
    SHOWS_EVERY_FIELD: ClassVar[bool] = False
    """Whether the pane has a place for fields that are not among its columns. An export then has them too."""
    view: View[R]

    def __init__(self, context: UiContext, *, id: str | None = None) -> None:
        super().__init__(context, id=id)
        self.number = 0
        """0 for a pane that has none."""
        self.tabs: Sequence[Pane[Any]] = [self]
        """The panes that share its place and number, itself included."""
        self.is_offered = True
        """Whether it is listed among its tabs while another is shown."""
        self.is_zoomed = False
        self.is_current = False
        """Whether keys act on this pane. It stays so while the filter or a dialog has the focus."""
        self.filter = Query()
        self.sort = Sort()
        self.after_redraw: Callable[[], None] = lambda: None
        """For a screen that follows the pane's cursor or rows, which also change between its own updates."""

    @property
    def title(self) -> str:
        """The name in the pane's border."""
        return self.view.title

    @property
    def has_focus_border(self) -> bool:
        return self.is_current

    @property
    def should_show(self) -> bool:
        """Whether it should take room on the screen."""
        return True

    @property
    def clusters(self) -> Sequence[Cluster]:
        """The clusters that the filter leaves."""
        return [each for each in self.context.fleet.clusters.values() if matches_source(self.filter, each.name)]

    @property
    def source_problems(self) -> list[SourceProblem]:
        """What keeps those clusters from giving current data for the view."""
        return source_problems(self.context.fleet, self.clusters, self.view.scope)

    @property
    def toggled_terms(self) -> Sequence[Term]:
        """The terms that a key has added to this pane's filter alone. An incident file keeps them."""
        return ()

    def wanted_height(self, width: int) -> int:
        """Return how many lines it could fill at this width, its border included."""
        return sys.maxsize

    def empty_height(self, width: int) -> int:
        """Return its height while it has nothing to show: one line, if that has room to say why.

        For the current pane it must have room for the advice too.
        """
        needed = self.problem_note() or (self.empty_message() if self.is_current else self._empty_summary())
        if line_width(needed) <= self._folded_room(width):
            return TITLE_ONLY
        return len(self._placeholder_lines(width - _CONTENT_MARGINS)) + BORDER_LINES

    def tab_note(self) -> Line:
        """Return what follows its name among other tabs. It is asked while the pane is hidden, so it must be cheap."""
        return []

    def empty_reason(self) -> EmptyReason:
        """Return why the pane has nothing to show, when its sources have no problem."""
        return explain_empty(self.view, self.context.fleet, self.filter)

    def empty_message(self) -> Line:
        """Draw all of that reason as one line."""
        return join_lines(self._empty_words(), (" ", "muted"))

    def folded_summary(self) -> Line:
        """Draw what stands for the content while the pane is one line: as much of why it is empty as fits."""
        room = self._folded_room(self.size.width)
        return next((line for line in (self.empty_message(), self._empty_summary()) if line_width(line) <= room), [])

    def redraw(self) -> None:
        super().redraw()
        self.after_redraw()

    def set_filter(self, query: Query) -> None:
        """Narrow the pane by the screen's filter and fixed terms."""
        self.filter = query

    def current_row(self) -> R | None:
        """Return the row under the cursor, if there is one."""
        return None

    def text_to_copy(self) -> str | None:
        """Return what the copy key sends to the clipboard."""
        raise NotImplementedError

    def shown_column_ids(self) -> set[str]:
        """Return the columns that are on screen. An export has them all."""
        return set()

    @classmethod
    def extra_export_rows(cls, fleet: Fleet, query: Query) -> Sequence[R]:
        """Return rows for figures that the pane shows beside its view's rows. It runs in the export's thread."""
        return ()

    def destination_of(self, row: R) -> Destination | None:
        """Return where Enter on a row leads."""
        return None

    def open_row(self, row: R) -> None:
        """Go where a row leads, if anywhere."""
        if (destination := self.destination_of(row)) is not None:
            self.post_message(Navigate(destination))

    def action_open(self) -> None:
        if (row := self.current_row()) is not None:
            self.open_row(row)

    def heading(self) -> Line:
        return [*self._number_label(), *join_lines(self._tab_labels(), _TAB_SEPARATOR)]

    def _number_label(self) -> Line:
        return [(f"{self.number} ", "accent")] if self.number else []

    @property
    def listed_tabs(self) -> "list[Pane[Any]]":
        """The tabs that its border names."""
        return [tab for tab in self.tabs if tab.is_offered or tab is self]

    def _tab_labels(self) -> list[Line]:
        role = "bold frame-focus" if self.is_current else "bold text"
        if len(self.listed_tabs) == 1:
            return [[(self.title, role)]]
        return [
            join_lines([[(tab.title, f"underline {role}" if tab is self else "muted")], tab.tab_note()], (" ", "text"))
            for tab in self.listed_tabs
        ]

    def on_click(self, event: events.Click) -> None:
        """Show the tab whose name was clicked. Textual calls a subclass's handler as well."""
        if event.y or len(self.listed_tabs) == 1:
            return
        x = event.x - _HEADING_X - line_width(self._number_label())
        for tab, label in zip(self.listed_tabs, self._tab_labels(), strict=True):
            if 0 <= x < line_width(label):
                self.post_message(ShowTab(tab))
            x -= line_width([*label, _TAB_SEPARATOR])

    def title_only_note(self) -> Line:
        limits = ([(note, "warning")] for note in truncation_notes(self.view, self.context.fleet))
        return join_lines([self.problem_note() or self.folded_summary(), *limits])

    def problem_note(self, *, with_reason: bool = True) -> Line:
        """Draw the source problems, for the border."""
        is_named = len(self.context.fleet.clusters) > 1 or len(self.context.fleet.streams) > 1
        notes = []
        for problem in self.source_problems:
            glyph, role = PROBLEM_GLYPHS[problem.kind]
            name = f"{shorten(problem.source, _NAME_WIDTH)} " if is_named else ""
            reason = f": {problem.reason}" if problem.reason and with_reason else ""
            notes.append([(sanitize(f"{glyph} {name}{problem.label}{reason}"), role)])
        return join_lines(notes)

    def draw_placeholder(self, width: int, height: int) -> list[Line]:
        """Draw why the pane is empty, and what to do. With no room for all of that, draw only why."""
        lines = self._placeholder_lines(width)
        if len(lines) > height:
            summary = wrap(self.empty_reason().summary, width)
            lines = self._problem_lines(width) or [[(text, "muted")] for text in summary]
        return centre_lines(lines, width, height)

    def _placeholder_lines(self, width: int) -> list[Line]:
        """Give the source problems, and then the pane's own reason unless they concern all of its clusters."""
        problems, lines = self.source_problems, self._problem_lines(width)
        if not problems or {cluster.name for cluster in self.clusters} - {problem.source for problem in problems}:
            lines += flow(self._empty_words(), width, gap=1)
        elif any(problem.kind != "loading" for problem in problems):
            lines += flow(advice_words(self.context, SEE_SOURCES, "muted"), width, gap=1)
        return lines

    def _problem_lines(self, width: int) -> list[Line]:
        problems = self.source_problems
        return [[(text, PROBLEM_GLYPHS[each.kind][1])] for each in problems for text in wrap(str(each), width)]

    def _empty_words(self) -> list[Line]:
        reason = self.empty_reason()
        advice = reason.advice
        if self.is_zoomed:
            # The first press only leaves the zoom.
            advice = advice.replace("{back}", "{back} twice")
        if self.context.playback.moment is not None:
            advice += " This is the past, and {pause} leaves it."
        words: list[Line] = [[(word, "muted")] for word in f"{reason.summary} {reason.detail}".split()]
        return words + advice_words(self.context, advice, "muted")

    def _empty_summary(self) -> Line:
        return [(self.empty_reason().summary, "muted")]

    def _folded_room(self, width: int) -> int:
        return width - TITLE_ONLY_MARGINS - line_width(self.heading())
