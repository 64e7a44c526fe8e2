"""The exchanges grouped by name."""

from jobtop.ui.widgets.table import Table
from jobtop.views.columns import Column
from jobtop.views.latency import LATENCY, LatencyRow

_ROLE_IF_NOT_ZERO = {"errors": "exchange-error", "slow": "exchange-slow"}


class LatencyTable(Table[LatencyRow]):
    TITLE = "Exchanges by name"
    NOUN = ("name", "names")
    view = LATENCY

    def role(self, column: Column[LatencyRow], row: LatencyRow) -> str:
        if column.id in _ROLE_IF_NOT_ZERO:
            return _ROLE_IF_NOT_ZERO[column.id] if column.value(row) else "muted"
        return "text"

    def why_empty(self) -> str:
        return super().why_empty().replace("names", "exchanges")
