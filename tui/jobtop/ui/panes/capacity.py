"""The Free pane."""

from jobtop.ui.context import UiContext
from jobtop.ui.panes.totals import TotalsTable
from jobtop.views.base.columns import Column
from jobtop.views.capacity.pools import CapacityRow
from jobtop.views.capacity.view import CAPACITY

_WHOLE_OF = {"cpus_free": "cpus", "gpus_free": "gpus", "gpus_free_max": "gpus", "nodes_free": "nodes"}


class CapacityTable(TotalsTable[CapacityRow]):
    """What is free in each queue, for each type of GPU."""

    view = CAPACITY

    def __init__(self, context: UiContext) -> None:
        super().__init__(context, id="capacity")

    def has_value(self, column: Column[CapacityRow], row: CapacityRow) -> bool:
        """That nothing is free is an answer, so such a column stays wherever there is any of its resource."""
        return bool(getattr(row, _WHOLE_OF.get(column.id, column.id)))

    def cell_role(self, column: Column[CapacityRow], row: CapacityRow) -> str:
        return "success" if column.id in _WHOLE_OF and column.value(row) else super().cell_role(column, row)
