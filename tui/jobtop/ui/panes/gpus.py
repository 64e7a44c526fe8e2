"""The GPUs pane."""

from collections.abc import Sequence

from jobtop.ui.panes.table import TablePane
from jobtop.ui.styled_text import Line, Span, meter
from jobtop.ui.widgets.column_layout import ColumnSlot
from jobtop.views.base.columns import TEXT, Column
from jobtop.views.gpus import GPUS
from jobtop.views.job_gpus import GpuRow

_BUSY = GPUS.column("busy_percent")
_METER: Column[GpuRow] = Column("meter", "", TEXT, _BUSY.value, 3, describe=lambda _: " " * 10)
"""A column of the screen only. Its blank text reserves the width of the bar."""
_COLUMNS = [each for column in GPUS.columns for each in ((_METER, column) if column is _BUSY else (column,))]


class GpusTable(TablePane[GpuRow]):
    """GPUs, each with a bar for how busy it is."""

    view = GPUS

    def default_columns(self) -> Sequence[Column[GpuRow]]:
        return _COLUMNS

    def row_mark(self, row: GpuRow) -> Span:
        if not row.is_current:
            return ("?", "warning") if row.is_stale else ("·", "muted")
        if row.gpu.get("warning") or (row.is_idle and row.job is not None):
            return ("▲", "warning")
        return ("○", "muted") if row.job is None else ("●", "success")

    def cell_role(self, column: Column[GpuRow], row: GpuRow) -> str:
        if not row.is_current:
            return "muted"
        return "warning" if column.id == "warning" or (column.id == "idle_s" and row.is_idle and row.job) else "text"

    def draw_cell(self, slot: ColumnSlot, row: GpuRow, text: str) -> Line:
        if slot.column is not _METER:
            return super().draw_cell(slot, row, text)
        if (percent := _BUSY.value(row)) is None:
            return [(" " * slot.width, "text")]
        return meter(min(1, percent / 100), slot.width, "primary" if row.is_current else "muted")
