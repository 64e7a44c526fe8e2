"""The pane of exchanges grouped by name."""

from jobtop.ui.panes.table import TablePane
from jobtop.views.base.columns import Column
from jobtop.views.base.comparison import NOTABLE_CHANGE_PERCENT
from jobtop.views.latency.summary import LatencyRow
from jobtop.views.latency.view import LATENCY

_ROLE_IF_NOT_ZERO = {"errors": "exchange-error", "slow": "exchange-slow"}
_P95_CHANGE = LATENCY.column("delta_p95_percent")


class LatencyTable(TablePane[LatencyRow]):
    """Counts and percentiles for each exchange name, coloured where they differ from the baseline's."""

    view = LATENCY

    def cell_role(self, column: Column[LatencyRow], row: LatencyRow) -> str:
        if row.baseline_match == "missing" or column.id.startswith("baseline_"):
            return "muted"
        if column.id.startswith("delta_p95") and abs(change := _P95_CHANGE.value(row) or 0) > NOTABLE_CHANGE_PERCENT:
            return "warning" if change > 0 else "success"
        if column.id in _ROLE_IF_NOT_ZERO:
            return _ROLE_IF_NOT_ZERO[column.id] if column.value(row) else "muted"
        return "text"
