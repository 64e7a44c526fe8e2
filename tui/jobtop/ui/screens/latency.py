"""The exchanges by name, and those of one name."""

from jobtop.ui.panes.exchanges import ExchangesTable
from jobtop.ui.panes.latency import LatencyTable
from jobtop.ui.screens.monitor import MonitorScreen
from jobtop.views.latency.row import LatencyRow
from jobtop.views.latency.summary import exchange_terms


class LatencyScreen(MonitorScreen):
    def __init__(self, origin: MonitorScreen) -> None:
        place = f"{origin.place or 'exchanges'} by name"
        super().__init__(origin.context, [LatencyTable(origin.context, id="latency")], place=place, scope=origin.scope)
        self.filter = origin.filter

    def action_by_name(self) -> None:
        self.app.pop_screen()


class NamedExchangesScreen(MonitorScreen):
    def __init__(self, origin: MonitorScreen, row: LatencyRow) -> None:
        scope = (*origin.scope, *exchange_terms(row))
        super().__init__(origin.context, [ExchangesTable(origin.context)], place=row.name or "no name", scope=scope)
        self.filter = origin.filter
