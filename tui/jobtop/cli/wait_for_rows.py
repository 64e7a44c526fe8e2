"""`jobtop wait --view`: waits for rows that match a filter."""

import sys
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import click

from jobtop.cli.context import CommandContext
from jobtop.cli.finished_jobs import names_error_lines
from jobtop.cli.listing_loop import ListingLoop
from jobtop.cli.live_session import WAIT_THROTTLE, open_live_session
from jobtop.cli.output import print_message
from jobtop.cli.read_failures import UnreadSources, read_failures
from jobtop.cli.table_choice import TableChoice, TableOptions
from jobtop.cli.wait_status import CANNOT_KNOW, TIMED_OUT
from jobtop.export.build import default_columns, with_iso_times
from jobtop.export.catalog import FORMATS
from jobtop.export.files import encode_pieces
from jobtop.export.table import ExportTable
from jobtop.loading.loader import JobLoader
from jobtop.query.terms import Query
from jobtop.timing.steps import run_steps
from jobtop.views.base.filters import missing_since, require_all_apply
from jobtop.views.base.sorting import sort_in_steps, sort_key
from jobtop.views.vocabulary import own_headings


class RowWaiter:
    """Waits until a view has rows that match the filter, and prints them."""

    def __init__(self, context: CommandContext, table: TableOptions, filter_text: str) -> None:
        self._context = context
        self._table = table
        self._filter_text = filter_text
        self._format = FORMATS[table.format_name or "text"]
        if self._format.holds_one_job:
            raise click.UsageError(f"wait cannot print the {table.format_name} format")
        view, query = table.choose().view, context.build_query(filter_text)
        self.session = open_live_session(context)
        self.session.watch("--job", query.job_ids)
        self._unread = UnreadSources(self.session.fleet, query, view.scope)

    async def wait(self) -> int:
        """Return the exit status."""
        loop = await ListingLoop.start(self.session, self._parse, WAIT_THROTTLE)
        live = loop.live
        matching: dict[Hashable, Any] = {}
        needs_error_lines = names_error_lines(loop.choice, live.listing.query)
        async with JobLoader(self.session, self._context.since).running(with_error_lines=needs_error_lines):
            async for has_changed in loop.updates():
                if has_changed:
                    # An incremental listing gives a row only once, even if its source is not fresh yet.
                    matching = matching if live.listing.is_incremental else {}
                    matching.update((live.key_of(row), row) for row in live.rows)
                if rows := [row for row in matching.values() if live.source_of(row) in live.fresh_sources]:
                    self._print(loop.choice, rows)
                    return 0
        failures = self._unread.failures or list(read_failures(live.fleet, live.view, live.listing.query))
        for line in failures or ["no row matched, and no more will come from the source"]:
            print_message(line)
        return CANNOT_KNOW

    def status_at_timeout(self) -> int:
        """Say why no row has matched, and return the exit status."""
        self._parse()
        for line in [*self._unread.failures, "timed out, and no row matched"]:
            print_message(line)
        return CANNOT_KNOW if self._unread.failures else TIMED_OUT

    def _parse(self) -> tuple[TableChoice, Query]:
        fleet = self.session.fleet
        choice, query = self._table.choose(fleet), self._context.build_query(self._filter_text, fleet)
        try:
            require_all_apply(choice.view, fleet, query)
        except ValueError as error:
            raise click.UsageError(f"the filter {error}, so it would match at once") from None
        if problem := missing_since(choice.view, fleet, query):
            raise click.UsageError(problem)
        return choice, query

    def _print(self, choice: TableChoice, rows: list[Any]) -> None:
        if choice.sort.column is not None:
            rows = run_steps(sort_in_steps(rows, sort_key(choice.sort.column), is_reversed=choice.sort.is_reversed))
        fleet = self.session.fleet
        columns = choice.columns or default_columns(choice.view, rows, self._format, fleet)
        table = ExportTable(columns, rows, headings=own_headings(choice.view, fleet, list(fleet.clusters.values())))
        if self._table.has_iso_times:
            table = replace(table, columns=with_iso_times(table.columns))
        sys.stdout.buffer.writelines(encode_pieces(self._format(table)))
