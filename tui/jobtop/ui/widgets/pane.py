"""A numbered frame that shows one view."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

from textual.binding import BindingType
from textual.message import Message

from jobtop.model.cluster import Cluster
from jobtop.ui.bindings import bind
from jobtop.ui.context import Context
from jobtop.ui.lines import Line, centred, joined, shorten, wrap
from jobtop.ui.widgets.scrollable import Scrollable
from jobtop.views.filters import focus_of
from jobtop.views.health import Trouble, troubles
from jobtop.views.listing import Sort
from jobtop.views.query import Query
from jobtop.views.text import visible
from jobtop.views.view import View

R = TypeVar("R")
_NAME_WIDTH = 16
TROUBLE_LOOKS = {
    "loading": ("◌", "muted"),
    "stale": ("▲", "warning"),
    "unreachable": ("✕", "error"),
    "forbidden": ("!", "accent"),
}


@dataclass
class Opened(Message):
    """The user asked to go into a row."""

    view: View[Any]
    row: Any


class Pane(Scrollable, Generic[R]):
    BINDINGS: ClassVar[list[BindingType]] = bind("open")
    TITLE: ClassVar[str]
    HINTS: ClassVar[tuple[str, ...]] = ("open",)
    view: View[R]

    def __init__(self, context: Context, *, id: str | None = None) -> None:
        super().__init__(context, id=id)
        self.number = 0
        self.is_current = False
        """Whether keys act on this pane. It stays so while the filter or a dialog has the focus."""
        self.filter = Query()
        self.sort = Sort()

    @property
    def is_active(self) -> bool:
        return self.is_current

    @property
    def is_wanted(self) -> bool:
        """Whether it should take room on the screen."""
        return True

    @property
    def clusters(self) -> Sequence[Cluster]:
        return focus_of(self.context.fleet, self.filter).clusters

    @property
    def troubles(self) -> list[Trouble]:
        return troubles(self.context.fleet, self.clusters, self.view.scope)

    def set_filter(self, query: Query) -> None:
        self.filter = query

    def current_row(self) -> R | None:
        return None

    def copy_text(self) -> str | None:
        raise NotImplementedError

    def action_open(self) -> None:
        if (row := self.current_row()) is not None:
            self.post_message(Opened(self.view, row))

    def heading(self) -> Line:
        return [(f"{self.number} ", "accent"), (self.TITLE, "bold frame-focus" if self.is_current else "bold text")]

    def trouble_note(self, *, with_reason: bool = True) -> Line:
        is_named = len(self.context.fleet.clusters) > 1 or len(self.context.fleet.streams) > 1
        parts = []
        for trouble in self.troubles:
            glyph, role = TROUBLE_LOOKS[trouble.kind]
            name = f"{shorten(trouble.source, _NAME_WIDTH)} " if is_named else ""
            reason = f": {trouble.reason}" if trouble.reason and with_reason else ""
            parts.append([(visible(f"{glyph} {name}{trouble.label}{reason}"), role)])
        return joined(parts)

    def nothing_to_show(self, why_empty: str, width: int, height: int) -> list[Line]:
        """Say why the pane is blank. A source in trouble is the reason, if there is one."""
        lines = [
            [(text, TROUBLE_LOOKS[trouble.kind][1])] for trouble in self.troubles for text in wrap(str(trouble), width)
        ]
        return centred(lines or [[(text, "muted")] for text in wrap(why_empty, width)], width, height)
