"""The Time pane."""

from jobtop.ui.panes.table import TablePane, name_adds_to_id
from jobtop.views.base.columns import Column
from jobtop.views.time_spent import TIME_SPENT, TimeRow

_WAITS = ("cpu_wait_percent", "disk_wait_percent", "lock_percent")
_NOTABLE_PERCENT = 25


class TimeTable(TablePane[TimeRow]):
    """Where each process's time goes, with its long waits in colour."""

    view = TIME_SPENT

    def has_value(self, column: Column[TimeRow], row: TimeRow) -> bool:
        if column.id == "name":
            return name_adds_to_id(row.record.name, row.record.id)
        return super().has_value(column, row)

    def cell_role(self, column: Column[TimeRow], row: TimeRow) -> str:
        if column.id in _WAITS and column.value(row) >= _NOTABLE_PERCENT:
            return "warning"
        return "text" if row.record.run_ended is None else "muted"
