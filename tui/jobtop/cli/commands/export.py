"""`jobtop export`: reads the sources, and writes one view in one format."""

import asyncio
import sys
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from jobtop.cli.context import CommandContext
from jobtop.cli.event_loop import run_command
from jobtop.cli.finished_jobs import is_about_finished_jobs, names_error_lines
from jobtop.cli.help import Command
from jobtop.cli.options import (
    SOURCE_NOTE,
    at_option,
    for_option,
    history_option,
    job_option,
    source_options,
    view_options,
)
from jobtop.cli.output import print_message
from jobtop.cli.parameters import NEW_FILE, option
from jobtop.cli.past import PastReader
from jobtop.cli.read_failures import read_failures, stream_failure
from jobtop.cli.readiness import read_until_ready, short_read_notes
from jobtop.cli.recording import refuse_to_overwrite_source
from jobtop.cli.table_choice import TableChoice, TableOptions, table_options
from jobtop.export.build import build_table, with_iso_times
from jobtop.export.catalog import FORMATS, format_of
from jobtop.export.files import encode_for_path, write_atomically
from jobtop.history.timespec import TimeSpec
from jobtop.loading.attacher import Attacher
from jobtop.loading.loader import JobLoader
from jobtop.model.fleet import Fleet
from jobtop.query.terms import Query
from jobtop.session import Session
from jobtop.text.plurals import pluralize
from jobtop.views.base.filters import selection_for
from jobtop.views.base.view import View
from jobtop.views.health import clock_warnings, cut_recording_warnings, ignored_field_warnings, poll_age_notes
from jobtop.views.unused_options import unused_option_warnings


@click.command(cls=Command, epilog=SOURCE_NOTE)
@table_options(is_view_required=True, default_format="by the file's extension, or text")
@option(
    "-o",
    "--output",
    type=NEW_FILE,
    default_text="standard output",
    help="Write to this file. A name that ends in .gz is gzipped.",
)
@for_option("until each source has listed everything once")
@option("--follow", "follows", is_flag=True, help="Go on, and print each row as it appears or changes.")
@at_option
@history_option
@job_option
@view_options
@source_options
def command(
    output: Path | None,
    for_s: float | None,
    follows: bool,
    at: TimeSpec | None,
    filter_text: str,
    **options: Any,
) -> int:
    """Print one view, or save it. It needs no terminal.

    \b
    Examples:
      # Try it, with no cluster
      jobtop export demo --view jobs
      # Which of this week's jobs failed?
      jobtop export slurm --view jobs --since 7d --filter is:failed -o failed.csv
      # Who used the cluster this month?
      jobtop export slurm:all --view usage --by account --since 30d
      # What takes the most memory here?
      jobtop export local --view processes --sort -rss_bytes
      # How busy was the cluster through the night?
      jobtop export night.jsonl.gz --view activity --step 5m --iso-times
      # Pass each change to another program, as it happens
      jobtop export k8s --view changes --follow --format jsonl
      # How many nodes do these events leave in each state?
      cat events.jsonl | jobtop export - --view states

    The exit status is 1 if what the view needs could not be read, and 2 for a mistake in the options or the config.
    """
    wanted = TableOptions.pop_from(options)
    given = CommandContext(**options)
    context = given.with_bare_job_ids()
    format_name = wanted.format_name or (format_of(output) if output else "text")
    wanted.format_name = format_name
    if FORMATS[format_name].is_binary and str(output or "-") == "-" and sys.stdout.isatty():
        raise click.UsageError(f"the {format_name} format is gzip, which a terminal cannot show; give -o FILE")
    view, columns, sort = wanted.choose()
    if follows:
        from jobtop.cli.follow import export_following

        if at:
            raise click.UsageError("--follow is for the present, and cannot be used with --at")
        return export_following(context, wanted, filter_text, output, for_s)
    query, jobs_to_attach = context.build_query(filter_text), context.jobs_to_attach
    fleet = context.build_fleet()
    sources = context.open_sources(reads_stdin=True, reopens_after_close=False)
    if fleet.baseline and (problem := view.baseline_problem(fleet.baseline)):
        raise click.UsageError(f"--baseline {context.baseline_file}: {problem}")

    session = Session(fleet, sources, retries_failures=for_s is not None, reopens_after_close=False)
    refuse_to_overwrite_source(output, session)
    session.watch("--job", query.job_ids)
    history = context.build_history(fleet)
    if context.use_index(session, history) or at:
        session.add_event_listener(history.append)
    loader = JobLoader(session, context.since)
    attach_failures: list[str] = []
    attacher = Attacher(session, jobs_to_attach, attach_failures.append)
    past = PastReader(session, history)
    fetch_past = partial(past.fetch_moment, at, has_few_rows=view.scope == "nodes") if at else None
    check_filter = partial(context.build_query, filter_text, fleet)
    needs_error_lines = view.needs_error_lines or names_error_lines(TableChoice(view, columns, sort), query)
    run_command(
        _read(session, loader, attacher, view, for_s, check_filter, fetch_past, needs_error_lines=needs_error_lines)
    )
    hints = list(short_read_notes(session)) if for_s is None and not view.is_complete_after_sync else []
    hints += loader.without_history()

    for warning in _input_warnings(fleet):
        print_message(warning)
    # A source that could not be read has not given its own words, and that failure is the one to report.
    if not any(read_failures(fleet, view, query)):
        query = context.build_query(filter_text, fleet)
    if any(cluster.has_data(None) for cluster in fleet.clusters.values()):
        view, columns, sort = wanted.choose(fleet)
    if at and fleet.clusters:
        fleet = past.model_at(at)
    bare_ids = [name for name in context.job_ids if name not in given.job_ids]
    failures = list(read_failures(fleet, view, query)) or list(_unknown_words(fleet, bare_ids))
    if context.since is not None:
        failures += (f"{source}: no history: {reason}" for source, reason in loader.failures.items())
    try:
        table = build_table(fleet, view, query, sort, format_name, columns)
    except ValueError as error:
        if failures:
            raise click.ClickException(failures[0]) from None
        raise click.UsageError(str(error)) from None
    if at:
        table = replace(table, notes=[*table.notes, *poll_age_notes(selection_for(fleet, query).clusters)])
    if wanted.has_iso_times:
        table = replace(table, columns=with_iso_times(table.columns))
    unused = unused_option_warnings(view, fleet, query, [*columns, sort.column])
    if is_about_finished_jobs(view, query) and not query.job_ids and not at:
        hints += loader.with_unread_history()
    hints += [line for line in attach_failures if not any(line in note for note in table.notes)]
    hints += [table.why_empty] if table.why_empty and not attach_failures else []
    for line in failures or [*table.notes, *unused, *hints]:
        print_message(line)
    # What could not be read must not pass for an empty table.
    if not failures or (table.rows and _has_any_data(fleet, view, query)):
        _write(encode_for_path(output or Path(), FORMATS[format_name](table), format_name), output)
    return 1 if failures else 0


def _unknown_words(fleet: Fleet, bare_ids: list[str]) -> Iterator[str]:
    """Yield an error for each bare id that names no job, since it may have been meant for a file."""
    for name in bare_ids:
        if not any(cluster.jobs.ids_named(name) for cluster in fleet.clusters.values()):
            yield f"{name}: no such job or file"


async def _read(
    session: Session,
    loader: JobLoader,
    attacher: Attacher,
    view: View[Any],
    for_s: float | None,
    check_filter: Callable[[], object],
    fetch_past: Callable[[], Awaitable[None]] | None,
    *,
    needs_error_lines: bool,
) -> None:
    """Read the sources. A long read ends at their first syncs if the filter has a field that they do not explain."""

    def have_all_synced() -> bool:
        clusters = session.fleet.clusters.values()
        is_up = all(stream_failure(stream) is None for stream in session.fleet.streams)
        return is_up and all(cluster.synced for cluster in clusters)

    async def load() -> None:
        if view.scope != "nodes":
            with_window = not session.watched_jobs
            needs_all = with_window and needs_error_lines
            await loader.load(with_window=with_window, error_lines="all" if needs_all else "watched")
        if fetch_past is not None:
            await fetch_past()

    reading = asyncio.create_task(read_until_ready(session, view.scope, for_s, load, attacher))
    synced = asyncio.create_task(session.until(have_all_synced, None))
    await asyncio.wait([reading, synced], return_when=asyncio.FIRST_COMPLETED)
    if for_s is not None and synced.done():
        check_filter()
    await reading


def _input_warnings(fleet: Fleet) -> Iterator[str]:
    """Yield what was wrong with the events that were read. None of it fails the export."""
    for stream in fleet.streams:
        for rejection in stream.rejections.values():
            yield f"{stream.name}: rejected {rejection}"
        if stream.skipped:
            yield f"{stream.name}: skipped {pluralize(stream.skipped, 'event')} of an unknown type"
        for text in ignored_field_warnings(stream):
            yield f"{stream.name}: ignored {text}"
        for cluster in stream.clusters.values():
            for warning in clock_warnings(cluster):
                yield f"{cluster.name}: {warning}"
    yield from cut_recording_warnings(fleet)


def _has_any_data(fleet: Fleet, view: View[Any], query: Query) -> bool:
    return any(cluster.has_data(view.scope) for cluster in selection_for(fleet, query).clusters)


def _write(pieces: Iterator[bytes], output: Path | None) -> None:
    try:
        if output is None or str(output) == "-":
            sys.stdout.buffer.writelines(pieces)
            sys.stdout.flush()
        else:
            write_atomically(output, pieces)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise click.ClickException(f"cannot write {output or 'the output'}: {error.strerror}") from None
