"""`export --follow`: writes a view's rows as they appear or change."""

import asyncio
import sys
import time
from collections.abc import Callable
from contextlib import nullcontext
from math import inf
from pathlib import Path
from typing import Any

import click

from jobtop.cli.context import CommandContext
from jobtop.cli.finished_jobs import names_error_lines
from jobtop.cli.listing_loop import ListingLoop
from jobtop.cli.live_session import POLL_S, open_live_session
from jobtop.cli.output import print_message
from jobtop.cli.read_failures import read_failures
from jobtop.cli.recording import refuse_to_overwrite_source
from jobtop.cli.row_writer import RowWriter
from jobtop.cli.signals import stop_on_signals
from jobtop.cli.table_choice import TableChoice, TableOptions
from jobtop.export.build import notes_on
from jobtop.export.catalog import FORMATS
from jobtop.export.files import is_gzipped
from jobtop.live.changed_rows import ChangedRows
from jobtop.live.listing import LiveListing
from jobtop.loading.attacher import Attacher
from jobtop.loading.loader import JobLoader
from jobtop.query.terms import Query
from jobtop.session import Session
from jobtop.text.plurals import pluralize
from jobtop.timing.steps import in_slices
from jobtop.timing.throttle import Throttle
from jobtop.views.unused_options import unused_option_warnings

_THROTTLE = Throttle(2, longest_s=1, shortest_s=POLL_S)


def export_following(
    context: CommandContext, wanted: TableOptions, filter_text: str, output: Path | None, for_s: float | None
) -> int:
    """Follow a view until the sources end, the time is up, the reader goes or a signal comes. Return the status."""
    format_name = wanted.format_name or "text"
    is_to_file = output is not None and str(output) != "-"
    if wanted.sort_text or FORMATS[format_name].holds_one_job or (output and is_gzipped(output)):
        raise click.UsageError(
            "--follow writes plain lines as they come, so it cannot sort, gzip or write a job's file"
        )
    view = wanted.choose().view
    query, jobs_to_attach = context.build_query(filter_text), context.jobs_to_attach
    needs_error_lines = names_error_lines(wanted.choose(), query)
    session = open_live_session(context)
    session.watch("--job", query.job_ids)
    refuse_to_overwrite_source(output, session)

    def parse() -> tuple[TableChoice, Query]:
        return wanted.choose(session.fleet), context.build_query(filter_text, session.fleet).for_one_view()

    async def follow(writer: RowWriter) -> bool:
        loader, attacher = JobLoader(session, context.since), Attacher(session, jobs_to_attach, print_message)
        deadline = inf if for_s is None else time.monotonic() + for_s
        following = asyncio.create_task(_follow_view(session, parse, writer, deadline))
        stop_on_signals(following)
        async with session.running(), loader.running(with_error_lines=needs_error_lines), attacher.running():
            await asyncio.wait([following])
        return not following.cancelled() and following.result()

    try:
        with output.open("wb") if output and is_to_file else nullcontext(sys.stdout) as file:
            is_at_end = asyncio.run(follow(RowWriter(file.fileno(), format_name, has_iso_times=wanted.has_iso_times)))
    except OSError as error:
        if not is_to_file or isinstance(error, BrokenPipeError):
            raise
        raise click.ClickException(f"cannot write {output}: {error.strerror}") from None
    failures = list(read_failures(session.fleet, view, query)) if is_at_end else []
    for failure in failures:
        print_message(failure)
    return 1 if failures else 0


async def _follow_view(
    session: Session, parse: Callable[[], tuple[TableChoice, Query]], writer: RowWriter, deadline: float
) -> bool:
    """Write the rows until there are no more to wait for, and return True; or False if the reader goes first.

    While the reader is slow, the changes of a row merge into one, and a pipe that is being read is made to wait.
    """
    loop = await ListingLoop.start(session, parse, _THROTTLE)
    live, choice = loop.live, loop.choice
    changes: ChangedRows | None = None
    reported_unread = 0
    async for has_changed in loop.updates(is_over=lambda: time.monotonic() >= deadline):
        if writer.has_lost_reader:
            return False
        is_first = changes is None and _has_fresh_data(live)
        if is_first:
            changes = ChangedRows(live, writer.choose_columns(live, choice.columns))
            unused = unused_option_warnings(live.view, live.fleet, live.listing.query, choice.columns)
            for note in (*notes_on(live.fleet, live.view, live.listing), *unused):
                print_message(note)
        # Before the rows, since a signal may end the export while a slow reader holds them up.
        if unread := live.listing.unread_count - reported_unread:
            print_message(f"fell behind, and skipped {pluralize(unread, *live.view.noun)} that --keep had no room for")
            reported_unread += unread
        if changes is not None and (has_changed or is_first):
            changes.begin()
            for rows in in_slices(live.rows):
                if changed := await loop.work.run(changes.among(rows)):
                    await writer.write(changed)
        if is_first:
            await writer.write([])
    return True


def _has_fresh_data(live: LiveListing[Any]) -> bool:
    """Return whether to begin. An incremental listing gives each row only once, so any row will do there."""
    clusters = [cluster for name, cluster in live.fleet.clusters.items() if name in live.fresh_sources]
    return any(cluster.has_data(None) for cluster in clusters) or (live.listing.is_incremental and bool(live.rows))
