"""Writes the rows of `export --follow`, which continue one table."""

import os
import select
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from jobtop.export.build import default_columns, with_iso_times
from jobtop.export.catalog import FORMATS
from jobtop.export.files import encode_pieces
from jobtop.export.table import ExportTable
from jobtop.export.text_formats import text_widths
from jobtop.live.listing import LiveListing
from jobtop.timing.threads import run_in_daemon_thread
from jobtop.views.base.columns import Column
from jobtop.views.vocabulary import own_headings

_ALWAYS_SHOWN_PRIORITY = 3
"""For people, the columns down to this one are written even if the first rows leave them empty."""


class RowWriter:
    """Writes rows that continue one table. The session goes on while a slow reader holds it up."""

    def __init__(self, descriptor: int, format_name: str, *, has_iso_times: bool) -> None:
        self._descriptor = descriptor
        # One JSON array would never end.
        self._format_name = "jsonl" if format_name == "json" else format_name
        self._has_iso_times = has_iso_times
        self._table: ExportTable | None = None

    @property
    def has_lost_reader(self) -> bool:
        """Whether the output is a pipe that has been closed."""
        poll = select.poll()
        poll.register(self._descriptor, 0)
        return bool(poll.poll(0))

    def choose_columns(self, live: LiveListing[Any], chosen: Sequence[Column[Any]]) -> Sequence[Column[Any]]:
        """Fix the columns, by the user's choice or by the first rows, and return them."""
        view, output_format = live.view, FORMATS[self._format_name]
        columns = chosen or default_columns(view, live.rows, output_format, live.fleet)
        if not chosen and output_format.is_for_people:
            may_fill = [
                each for each in view.columns if each.priority <= _ALWAYS_SHOWN_PRIORITY and each.id != "source"
            ]
            columns = [
                each for each in view.columns if each in columns or (each in may_fill and not each.is_comparison)
            ]
        headings = own_headings(view, live.fleet, list(live.fleet.clusters.values()))
        self._table = ExportTable(with_iso_times(columns) if self._has_iso_times else columns, (), headings=headings)
        return columns

    async def write(self, rows: Sequence[Any]) -> None:
        """Write some rows, after the header if they are the first."""
        assert self._table is not None
        table = replace(self._table, rows=rows)
        data = b"".join(encode_pieces(FORMATS[self._format_name](table)))
        widths = text_widths(table) if self._format_name == "text" else ()
        self._table = replace(self._table, has_header=False, least_widths=widths)
        await run_in_daemon_thread(partial(self._write_all, data))

    def _write_all(self, data: bytes) -> None:
        # Not through sys.stdout, whose lock a blocked thread would still hold at exit.
        view = memoryview(data)
        while view:
            select.select([], [self._descriptor], [])
            view = view[os.write(self._descriptor, view) :]
