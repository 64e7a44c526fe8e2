"""How long a command with no screen reads its sources, and whether it has read enough."""

import asyncio
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from functools import partial

from jobtop.cli.output import print_message
from jobtop.loading.attacher import Attacher
from jobtop.model.cluster import Cluster
from jobtop.protocol.events import SCOPES, Scope
from jobtop.session import Session, SourceReader
from jobtop.text.units import format_duration
from jobtop.timing.background import in_background

NO_SYNC_WAIT_S = 3
"""How long to wait for a sync to begin. Like the next two, it counts from the stream's first batch."""
LATE_SCOPE_WAIT_S = 10
"""The wait for a stream that has synced other scopes, but has sent nothing yet of the one that the view needs."""
UNFINISHED_SYNC_WAIT_S = 60
"""The wait for the end of a sync that has begun."""
SILENT_WAIT_S = 4
"""How long a command waits before it tells a terminal for which sources."""
_CLOSE_GRACE_S = 0.1
"""A server that is about to close gets this long to send the rest."""


async def read_until_ready(
    session: Session,
    needed_scope: Scope | None,
    for_s: float | None,
    load: Callable[[], Awaitable[None]],
    attacher: Attacher,
) -> None:
    """Run the session for `for_s`, or without that until each source has sent its first full state or failed.

    Then `load` asks the sources for what takes a look-up. Attaching comes before that.
    """
    readers = session.readers
    meanwhile = in_background(_announce_wait(session, needed_scope)) if for_s is None else attacher.running()
    async with session.running(), meanwhile:
        if for_s is None:
            await session.until(lambda: all(_is_ready(reader, needed_scope) for reader in readers), None)
            await attacher.attach_once()
            await load()
            await _await_watched_detail(session, needed_scope)
        if for_s is not None or not all(_has_answered_load(reader) for reader in readers):
            await session.until(lambda: has_ended(session), _CLOSE_GRACE_S if for_s is None else for_s)
        if for_s is not None:
            await load()
        await session.until(lambda: all(map(_can_stop_reading, readers)), None)


async def _announce_wait(session: Session, needed_scope: Scope | None) -> None:
    """After a while, name on a terminal the live sources that have yet to list everything, or else to answer."""
    await asyncio.sleep(SILENT_WAIT_S)
    live = [reader for reader in session.readers if reader.source.is_live and not reader.stream.has_ended]
    awaited = [reader for reader in live if not _is_ready(reader, needed_scope)] or live
    if awaited and sys.stderr.isatty():
        print_message(f"waiting for {', '.join(reader.stream.name for reader in awaited)}")


def has_first_state(session: Session, needed_scope: Scope | None, *, waits_for_others: bool = True) -> bool:
    """Return whether each source has sent its first full state or has failed, in a session that retries.

    Without `waits_for_others`, a sync of the needed scope is enough.
    """

    def has_answered(reader: SourceReader) -> bool:
        link, clusters = reader.stream.link, reader.stream.clusters.values()
        has_synced = reader.source.is_live and bool(clusters) and all(needed_scope in each.synced for each in clusters)
        is_down = link is not None and link.state != "up"
        return is_down or (has_synced and not waits_for_others) or _is_ready(reader, needed_scope)

    return all(map(has_answered, session.readers))


def has_ended(session: Session) -> bool:
    """Return whether no more will come from any source."""
    return all(reader.stream.has_ended for reader in session.readers)


def _has_answered_load(reader: SourceReader) -> bool:
    """Whether a source has just answered a `LoadJobs`, and so is not about to close."""
    return bool(reader.stream.clusters) and all(cluster.loaded_at for cluster in reader.stream.clusters.values())


async def _await_watched_detail(session: Session, needed_scope: Scope | None) -> None:
    """Give a relay time to poll the processes of the watched jobs. It has none for a job that nobody watched."""
    for reader in session.readers:
        for cluster in list(reader.stream.clusters.values()):
            if needed_scope == "processes" and _has_earlier_relay(reader, cluster) and "watch" in cluster.accepts:
                await session.until(partial(_has_watched_detail, reader, cluster), LATE_SCOPE_WAIT_S)


def _has_watched_detail(reader: SourceReader, cluster: Cluster) -> bool:
    """Whether each watched job that is running or still unknown has its processes, or none can come."""
    jobs = cluster.jobs
    named = [jobs.ids_named(name) for name in reader.source.requests.watched_jobs]
    # A source that has answered a `LoadJobs` has looked for the unknown ones.
    named = [ids for ids in named if ids or cluster.loaded_at is None]
    awaited = [ids for ids in named if not ids or any(jobs.by_id[each].state == "running" for each in ids)]
    has_all = (
        all(any(jobs.processes.of(job_id) for job_id in ids) for ids in awaited) and "processes" not in cluster.syncing
    )
    return has_all or reader.stream.has_ended or cluster.links["processes"].state != "up"


def _is_ready(reader: SourceReader, needed_scope: Scope | None) -> bool:
    """Whether each scope of a source has finished its first sync, failed, or shown that it will not sync."""
    if reader.stream.has_ended or not reader.source.is_live or reader.first_batch_at is None:
        return reader.stream.has_ended
    waits_s = [0 if reader.stream.clusters else NO_SYNC_WAIT_S]
    for cluster in reader.stream.clusters.values():
        for scope in SCOPES:
            if scope not in cluster.synced and cluster.links[scope].state == "up":
                is_late = scope == needed_scope and cluster.synced and not cluster.has_data(scope)
                wait_s = LATE_SCOPE_WAIT_S if is_late else NO_SYNC_WAIT_S
                waits_s.append(UNFINISHED_SYNC_WAIT_S if scope in cluster.syncing else wait_s)
    return time.monotonic() - reader.first_batch_at >= max(waits_s)


def _can_stop_reading(reader: SourceReader) -> bool:
    """Whether stopping now would cut neither a batch nor a source that ends by itself."""
    return reader.stream.has_ended or not (reader.source.is_finite or reader.is_mid_batch)


def short_read_notes(session: Session) -> Iterator[str]:
    """Yield a note of how briefly each unfinished stream was read. A relay needs none, as it sends its past."""
    for reader in session.readers:
        stream = reader.stream
        has_past = any(_has_earlier_relay(reader, cluster) for cluster in stream.clusters.values())
        if reader.first_batch_at is not None and not stream.has_ended and not has_past:
            listened = format_duration(time.monotonic() - reader.first_batch_at)
            yield f"{stream.name}: listened for only {listened}, and earlier events may be missing; try --for 1m"


def _has_earlier_relay(reader: SourceReader, cluster: Cluster) -> bool:
    """Whether a cluster comes through a relay that was running before this command."""
    return len(cluster.first_relays) > int(reader.source.starts_own_relay)
