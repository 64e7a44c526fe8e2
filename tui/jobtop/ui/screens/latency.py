"""The exchanges by name, and those of one name."""

from collections.abc import Sequence
from typing import ClassVar

from textual.binding import BindingType

from jobtop.query.terms import Term
from jobtop.ui.bindings import bind
from jobtop.ui.panes.exchanges import ExchangesTable
from jobtop.ui.panes.latency import LatencyTable
from jobtop.ui.screens.base import PaneScreen
from jobtop.ui.screens.monitor import MonitorScreen


class LatencyScreen(MonitorScreen):
    """The exchanges of the screen that opened it, grouped by name. The key that opens it also closes it."""

    BINDINGS: ClassVar[list[BindingType]] = bind("by_name")

    def __init__(self, origin: PaneScreen) -> None:
        super().__init__(
            origin.context,
            [LatencyTable(origin.context, id="latency")],
            breadcrumb=f"{origin.breadcrumb or 'exchanges'} by name",
            query=origin.filter,
            fixed_terms=origin.fixed_terms,
        )

    def action_by_name(self) -> None:
        self.app.pop_screen()


class NamedExchangesScreen(MonitorScreen):
    """The exchanges behind one row of a `LatencyScreen`."""

    def __init__(self, origin: PaneScreen, terms: Sequence[Term], breadcrumb: str) -> None:
        super().__init__(
            origin.context,
            [ExchangesTable(origin.context)],
            breadcrumb=breadcrumb,
            query=origin.filter,
            fixed_terms=(*origin.fixed_terms, *terms),
        )
