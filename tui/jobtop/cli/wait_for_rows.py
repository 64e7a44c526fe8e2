"""`jobtop wait --view`."""

import sys
from dataclasses import replace
from typing import Any

import click

from jobtop.cli.context import CommandContext
from jobtop.cli.live_session import (
    CANNOT_KNOW,
    TIMED_OUT,
    WAIT_THROTTLE,
    FirstContact,
    has_ended,
    once_understood,
    open_live_session,
)
from jobtop.cli.output import print_message
from jobtop.cli.readiness import read_failures
from jobtop.cli.table_choice import TableChoice, TableOptions
from jobtop.export.build import default_columns, with_iso_times
from jobtop.export.catalog import FORMATS
from jobtop.export.files import encode_pieces
from jobtop.export.table import ExportTable
from jobtop.live.listing import LiveListing
from jobtop.loading.loader import JobLoader
from jobtop.query.terms import Query
from jobtop.timing.paced_work import PacedWork
from jobtop.timing.steps import run_steps
from jobtop.views.base.filters import require_all_apply
from jobtop.views.base.sorting import sort_in_steps, sort_key


class RowWaiter:
    """Waits until a view has rows that match the filter, and prints them."""

    def __init__(self, context: CommandContext, table: TableOptions, filter_text: str) -> None:
        self._context = context
        self._table = table
        self._filter_text = filter_text
        self._format = FORMATS[table.format_name or "text"]
        if self._format.holds_one_job:
            raise click.UsageError(f"wait cannot print the {table.format_name} format")
        self._view, query = table.choose().view, context.build_query(filter_text)
        self.session = open_live_session(context)
        self.session.watch("--job", query.job_ids)
        self._contact = FirstContact(self.session.fleet.streams, self._view.scope)

    async def wait(self) -> int:
        """Return the exit status."""
        session, fleet = self.session, self.session.fleet
        choice, query = await once_understood(session, self._view.scope, self._parse)
        live, work = LiveListing(fleet, choice.view, query), PacedWork(WAIT_THROTTLE)
        loader = JobLoader(session, self._context.since)
        held: list[Any] = []
        async with loader.running():
            while True:
                is_last = has_ended(session) or self._contact.is_given_up()
                if await work.run(live.update()):
                    # An incremental listing gives a row only once, even if its source is not fresh yet.
                    held = [*held, *live.rows] if live.listing.is_incremental else list(live.rows)
                rows = {live.key_of(row): row for row in held if self._is_current(live, row)}
                if rows or is_last:
                    break
                await work.rest()
        if rows:
            self._print(choice, list(rows.values()))
            return 0
        failures = self._contact.failures or list(read_failures(fleet, choice.view, query))
        for line in failures or ["no row matched, and no more will come from the source"]:
            print_message(line)
        return CANNOT_KNOW

    def status_at_timeout(self) -> int:
        """Say why no row has matched, and return the exit status."""
        self._parse()
        for line in [*self._contact.failures, "timed out, and no row matched"]:
            print_message(line)
        return CANNOT_KNOW if self._contact.failures else TIMED_OUT

    def _parse(self) -> tuple[TableChoice, Query]:
        fleet = self.session.fleet
        choice, query = self._table.choose(fleet), self._context.build_query(self._filter_text, fleet)
        try:
            require_all_apply(choice.view, fleet, query)
        except ValueError as error:
            raise click.UsageError(f"the filter {error}, so it would match at once") from None
        return choice, query

    @staticmethod
    def _is_current(live: LiveListing[Any], row: Any) -> bool:
        return live.source_of(row) in live.fresh_sources

    def _print(self, choice: TableChoice, rows: list[Any]) -> None:
        if choice.sort.column is not None:
            rows = run_steps(sort_in_steps(rows, sort_key(choice.sort.column), is_reversed=choice.sort.is_reversed))
        table = ExportTable(
            choice.columns or default_columns(choice.view, rows, self._format, self.session.fleet), rows
        )
        if self._table.has_iso_times:
            table = replace(table, columns=with_iso_times(table.columns))
        sys.stdout.buffer.writelines(encode_pieces(self._format(table)))
