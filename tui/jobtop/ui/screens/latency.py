"""The screen of exchanges grouped by name."""

from typing import ClassVar

from textual.binding import BindingType

from jobtop.ui.bindings import bind
from jobtop.ui.screens.base import PaneScreen
from jobtop.ui.screens.view import ViewScreen
from jobtop.views.latency.view import LATENCY


class LatencyScreen(ViewScreen):
    """The exchanges of the screen that opened it, grouped by name. The key that opens it also closes it."""

    BINDINGS: ClassVar[list[BindingType]] = bind("by_name")

    def __init__(self, origin: PaneScreen) -> None:
        breadcrumb = f"{origin.breadcrumb or 'exchanges'} by name"
        super().__init__(origin.context, LATENCY, origin.filter, fixed_terms=origin.fixed_terms, breadcrumb=breadcrumb)

    def action_by_name(self) -> None:
        self.app.pop_screen()
