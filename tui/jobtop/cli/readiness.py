"""How long an export listens, and whether what it heard is enough."""

import time
from collections.abc import Iterator
from functools import partial
from typing import Any

from jobtop.model.cluster import Cluster
from jobtop.model.fleet import Fleet
from jobtop.model.stream import Stream
from jobtop.protocol.events import SCOPES, Scope
from jobtop.query.terms import Query
from jobtop.session import Session, SourceReader
from jobtop.text.suggestions import suggest
from jobtop.text.units import format_duration
from jobtop.views.base.filters import matches_source, required_scopes
from jobtop.views.base.view import View
from jobtop.views.health import cluster_problem

NO_SYNC_WAIT_S = 3
LATE_SCOPE_WAIT_S = 10
"""For a stream that has synced other parts, but has said nothing yet of the one that the view needs."""
UNFINISHED_SYNC_WAIT_S = 60
_CLOSE_GRACE_S = 0.1
"""A server that is about to close gets this long to say the rest."""


async def read_until_ready(session: Session, needed: Scope | None, for_s: float | None) -> None:
    feeds = session.readers
    async with session.running():
        if for_s is None:
            await session.until(lambda: all(_is_ready(feed, needed) for feed in feeds), None)
            await _await_watched_detail(session, needed)
        await session.until(
            lambda: all(feed.stream.has_ended for feed in feeds), _CLOSE_GRACE_S if for_s is None else for_s
        )
        await session.until(lambda: all(map(_can_stop_reading, feeds)), None)


async def _await_watched_detail(session: Session, needed: Scope | None) -> None:
    """A relay's welcome lacks the processes of a job that nobody was watching. Give it time to poll them."""
    for feed in session.readers:
        for cluster in list(feed.stream.clusters.values()):
            if needed == "processes" and cluster.clock.is_relayed and "watch" in cluster.accepts:
                await session.until(partial(_has_watched_detail, feed, cluster), LATE_SCOPE_WAIT_S)


def _has_watched_detail(feed: SourceReader, cluster: Cluster) -> bool:
    jobs = cluster.jobs
    named = [jobs.ids_named(name) for name in feed.source.poll_requests.watched_jobs]
    awaited = [ids for ids in named if not ids or any(jobs.by_id[each].state == "running" for each in ids)]
    has_all = all(any(map(jobs.processes.of, ids)) for ids in awaited) and "processes" not in cluster.syncing
    return has_all or feed.stream.has_ended or cluster.links["processes"].state != "up"


def _is_ready(feed: SourceReader, needed: Scope | None) -> bool:
    """Whether each part of a source has finished its first sync, failed, or shown that it will not sync."""
    if feed.stream.has_ended or not feed.source.is_live or feed.first_batch_at is None:
        return feed.stream.has_ended
    waits_s = [0 if feed.stream.clusters else NO_SYNC_WAIT_S]
    for cluster in feed.stream.clusters.values():
        for scope in SCOPES:
            if scope not in cluster.synced and cluster.links[scope].state == "up":
                is_late = scope == needed and cluster.synced and not cluster.has_data(scope)
                patience_s = LATE_SCOPE_WAIT_S if is_late else NO_SYNC_WAIT_S
                waits_s.append(UNFINISHED_SYNC_WAIT_S if scope in cluster.syncing else patience_s)
    return time.monotonic() - feed.first_batch_at >= max(waits_s)


def _can_stop_reading(feed: SourceReader) -> bool:
    return feed.stream.has_ended or not (feed.source.is_finite or feed.is_mid_batch)


def read_failures(fleet: Fleet, view: View[Any], query: Query) -> Iterator[str]:
    """Say why what the view needs could not be read."""
    scopes = required_scopes(view, query)
    names = {stream: [c.name for c in stream.clusters.values()] or [stream.name] for stream in fleet.streams}
    streams = [stream for stream in names if any(matches_source(query, name) for name in names[stream])]
    if not streams:
        yield f"the filter leaves no source; {suggest('', [name for own in names.values() for name in own])}"
    for stream in streams:
        if failure := stream_failure(stream):
            yield f"{stream.name}: {failure}"
            continue
        clusters = [cluster for cluster in stream.clusters.values() if matches_source(query, cluster.name)]
        for cluster in clusters:
            for trouble in filter(None, (cluster_problem(cluster, scope) for scope in scopes)):
                # A file that ends during an outage has still been read.
                if trouble.kind != "stale" or trouble.is_partial or not cluster.is_from_file:
                    yield str(trouble)


def short_read_notes(session: Session) -> Iterator[str]:
    """Say how briefly each stream was heard that goes on, and that has no past to tell as a relay has."""
    for feed in session.readers:
        stream = feed.stream
        has_past = any(cluster.first_relays for cluster in stream.clusters.values())
        if feed.first_batch_at is not None and not stream.has_ended and not has_past:
            listened = format_duration(time.monotonic() - feed.first_batch_at)
            yield f"{stream.name}: listened for only {listened}, and it may tell nothing earlier; --for 1m hears more"


def stream_failure(stream: Stream) -> str | None:
    if stream.link is None:
        return "no answer in the time given; try a longer --for"
    if stream.link.state != "up":
        return stream.link.reason
    if not stream.accepted:
        return "no valid event; expected jobtop events as JSON Lines or one JSON array"
    return None
