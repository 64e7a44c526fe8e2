"""`jobtop export`."""

import asyncio
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from jobtop.cli.options import DURATION, Shared, filter_option, say, source_options
from jobtop.export.files import write_atomically
from jobtop.export.formats import FORMATS, format_of
from jobtop.export.tables import build_table
from jobtop.model.events import SCOPES
from jobtop.model.fleet import Fleet
from jobtop.model.stream import Stream
from jobtop.session import Feed, Session
from jobtop.views.catalog import VIEWS
from jobtop.views.filters import focus_of
from jobtop.views.health import trouble_of
from jobtop.views.listing import Sort
from jobtop.views.query import Query
from jobtop.views.text import counted
from jobtop.views.view import View

NO_SYNC_WAIT_S = 3
UNFINISHED_SYNC_WAIT_S = 60
_LAST_WORDS_S = 0.1
"""A server that is about to close gets this long to say the rest."""


@click.command()
@click.option("--view", "view_name", required=True, type=click.Choice(list(VIEWS), case_sensitive=False))
@click.option(
    "--format",
    "format_name",
    type=click.Choice(list(FORMATS), case_sensitive=False),
    help="[default: by the file's extension, or text]",
)
@click.option("--sort", "sort_text", metavar="[-]COLUMN", help="A minus puts the largest first.")
@click.option("--columns", "columns_text", metavar="A,B", help="Only these, in this order.")
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="[default: standard output]")
@click.option("--for", "for_s", type=DURATION, help="Listen this long. [default: until the first sync]")
@filter_option
@source_options
def command(
    view_name: str,
    format_name: str | None,
    sort_text: str | None,
    columns_text: str | None,
    output: Path | None,
    for_s: float | None,
    filter_text: str,
    **options: Any,
) -> int:
    """Print one view, or save it. Needs no terminal.

    \b
    jobtop export demo --view jobs
    jobtop export ws://host:8765 --view exchanges --job 42 --filter is:slow -o slow.csv
    cat events.jsonl | jobtop export - --view states --format json
    """
    shared, view = Shared(**options), VIEWS[view_name]
    try:
        columns = [view.column(name) for name in (columns_text or "").split(",") if name.strip()]
        sort = Sort(view.column(sort_text.removeprefix("-")), sort_text.startswith("-")) if sort_text else Sort()
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    query, fleet, sources = shared.query(filter_text), shared.fleet(), shared.open_sources(reads_stdin=True)
    format_name = format_name or (format_of(output) if output else "text")

    asyncio.run(_listen(Session(fleet, sources, retries_failures=for_s is not None, reopens_after_close=False), for_s))

    for stream in fleet.streams:
        for rejection in stream.rejections.values():
            say(f"{stream.name}: rejected {rejection}")
        if stream.skipped:
            say(f"{stream.name}: skipped {counted(stream.skipped, 'event')} of an unknown type")
    failures = list(_failures(fleet, view, query))
    table = build_table(fleet, view, query, sort, format_name, columns)
    for line in failures or table.notes:
        say(line)
    # What could not be read must not pass for an empty table.
    if not failures or any(cluster.has_data(view.scope) for cluster in focus_of(fleet, query).clusters):
        _write(FORMATS[format_name](table), output)
    return 1 if failures else 0


async def _listen(session: Session, for_s: float | None) -> None:
    def have_ended() -> bool:
        return all(feed.stream.has_ended for feed in session.feeds)

    async with session.running():
        if for_s is None:
            await session.until(lambda: all(map(_has_settled, session.feeds)), None)
        await session.until(have_ended, _LAST_WORDS_S if for_s is None else for_s)
        await session.until(lambda: all(map(_is_at_rest, session.feeds)), None)
        session.tick()


def _has_settled(feed: Feed) -> bool:
    """Whether each part of a source has finished its first sync, failed, or shown that it will not sync."""
    if feed.stream.has_ended or not feed.source.is_live or feed.first_heard is None:
        return feed.stream.has_ended
    clusters = feed.stream.clusters.values()
    awaited = [
        scope in cluster.syncing
        for cluster in clusters
        for scope in SCOPES
        if scope not in cluster.synced and cluster.links[scope].state == "up"
    ]
    if clusters and not awaited:
        return True
    return time.monotonic() - feed.first_heard >= (UNFINISHED_SYNC_WAIT_S if any(awaited) else NO_SYNC_WAIT_S)


def _is_at_rest(feed: Feed) -> bool:
    return feed.stream.has_ended or not (feed.source.is_finite or feed.is_mid_frame)


def _failures(fleet: Fleet, view: View[Any], query: Query) -> Iterator[str]:
    chosen = focus_of(fleet, query).clusters
    for stream in fleet.streams:
        if stream.clusters and not any(cluster in chosen for cluster in stream.clusters.values()):
            continue
        if failure := _stream_failure(stream):
            yield f"{stream.name}: {failure}"
            continue
        for cluster in stream.clusters.values():
            trouble = trouble_of(cluster, view.scope) if cluster in chosen else None
            # A file that ends during an outage, or a stream that ends during a sync, has still been read.
            is_history = trouble and (trouble.kind == "loading" or (trouble.kind == "stale" and not stream.is_live))
            if trouble and not (is_history and stream.has_ended):
                yield str(trouble)


def _stream_failure(stream: Stream) -> str | None:
    if stream.link is None:
        return "no answer in the time given; try a longer --for"
    if stream.link.state != "up":
        return stream.link.reason
    if not stream.accepted:
        return "no valid event; expected jobtop events as JSON Lines or one JSON array"
    return None


def _write(pieces: Iterator[str], output: Path | None) -> None:
    try:
        if output is None or str(output) == "-":
            sys.stdout.buffer.writelines(piece.encode() for piece in pieces)
            sys.stdout.flush()
        else:
            write_atomically(output, pieces)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise click.ClickException(f"cannot write {output or 'the output'}: {error.strerror}") from None
