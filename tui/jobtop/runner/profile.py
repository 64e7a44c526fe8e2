"""The short profile that a run prints when its events have nowhere else to go."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from jobtop.export.build import build_table
from jobtop.export.table import ExportTable
from jobtop.export.text_formats import format_text
from jobtop.model.fleet import Fleet
from jobtop.protocol.framing import Batch
from jobtop.report.events import PlainEvent
from jobtop.runner.monitor import RunResult
from jobtop.text.units import format_duration, format_percent, format_size
from jobtop.views.base.sorting import Sort
from jobtop.views.catalog import VIEWS
from jobtop.views.vocabulary import parse_query

_MAX_ROWS = 8
_TABLES = {
    "processes": (
        "run_s",
        "id name run_s cpu_percent rss_max_bytes gpu_percent gc_percent work_done work_error work_avg_s",
    ),
    "time": (
        "on_cpu_percent",
        "process name on_cpu_percent cpu_wait_percent disk_wait_percent asleep_percent lock_percent phases exchanges",
    ),
    "gpus": ("", "id model busy_percent memory_used_bytes memory_bytes power_w warning"),
    "phases": ("duration_s", "name process duration_s cpu_percent rss_bytes threads disk_bytes_per_s"),
    "latency": ("max_s", "name count p50_s p95_s max_s errors"),
    "findings": ("", "finding"),
}
"""By view: which column picks the rows when there are too many, and the columns to show."""


class Profile:
    """Folds a run's events into a model of its own, and formats that as a few short tables."""

    def __init__(self) -> None:
        self._fleet = Fleet()
        self._stream = self._fleet.add_stream("run", is_live=False)
        self._started = 0.0

    def add(self, events: Sequence[PlainEvent]) -> None:
        """Fold in some events."""
        self._started = self._started or events[0]["ts"]
        self._stream.apply_batch(Batch(events), self._started)

    def headline(self, name: str, result: RunResult) -> str:
        """Return one line on how the command ended, and what it used."""
        exit = result.exit
        elapsed_s = max(exit.ended - result.started, 1e-6)
        figures = [f"CPU {format_duration(exit.cpu_s)} ({format_percent(100 * exit.cpu_s / elapsed_s)})"]
        if result.peak_rss_bytes:
            figures.append(f"peak memory {format_size(result.peak_rss_bytes)}")
        if exit.last_reading:
            figures.append(f"read {format_size(exit.read_bytes)}, wrote {format_size(exit.written_bytes)}")
        status = f"exit {exit.text}" if exit.code >= 0 else exit.text
        return f"{name} ended with {status} after {format_duration(elapsed_s)}: {', '.join(figures)}"

    def tables(self) -> Iterator[str]:
        """Yield the lines of each table that has rows, under its title."""
        for name in _TABLES:
            if (table := self._table(name)).rows:
                yield f"\n{VIEWS[name].title}\n"
                lines = list(format_text(table))
                # A table of one column needs no heading beside its title.
                yield from lines[1:] if len(table.columns) == 1 else lines

    def _table(self, name: str) -> ExportTable:
        view, (rank_by, column_ids) = VIEWS[name], _TABLES[name]
        table = build_table(self._fleet, view, parse_query(""), Sort(), "text")
        rows, notes = list(table.rows), list(table.notes)
        if (excess := len(rows) - _MAX_ROWS) > 0 and rank_by:
            largest = sorted(range(len(rows)), key=lambda index: -(view.column(rank_by).value(rows[index]) or 0))
            rows = [rows[index] for index in sorted(largest[:_MAX_ROWS])]
            notes.append(f"and {excess:,} {'less busy' if name == 'time' else 'shorter'}; -o FILE keeps them all")
        columns = [view.column(column_id) for column_id in column_ids.split()]
        columns = [column for column in columns if any(column.value(row) is not None for row in rows)]
        return replace(table, columns=columns, rows=rows, notes=notes)
