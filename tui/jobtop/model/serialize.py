"""Turns the model back into events, which bring an empty model to the same state."""

from collections import deque
from collections.abc import Iterator
from itertools import chain

from jobtop.model.cluster import Cluster
from jobtop.model.exchanges.rows import ExchangeRow
from jobtop.model.fleet import Fleet
from jobtop.protocol.events import (
    ABSENT,
    MAX_EPOCH_S,
    PROTOCOL_VERSION,
    SCOPES,
    Event,
    Exchange,
    History,
    Job,
    Life,
    Node,
    Process,
    Scope,
    SourceEvent,
    Sync,
    replace,
)
from jobtop.protocol.labels import replacing_labels

_LIFE_OF: dict[str, Life] = {"open": "start", "ok": "end", "error": "error", "lost": "lost"}


def to_events(fleet: Fleet, epoch: str, max_rows: int | None = None) -> Iterator[tuple[Cluster, Event]]:
    """Yield the events, each with its cluster. `fleet` must not change meanwhile: pass a snapshot.

    `max_rows` limits the exchanges to that many of the latest, as many notable ones, and those that are open.
    """
    clusters = list(fleet.clusters.values())
    # Every sync opens before any ends, so that a reader waiting for the first syncs waits for all of this.
    for cluster in clusters:
        yield from ((cluster, event) for event in _opening(fleet, cluster, epoch))
    for cluster in clusters:
        yield from ((cluster, _with_whole_labels(event)) for event in _records(cluster))
    for row in fleet.log.rows if max_rows is None else _latest_rows(fleet, max_rows):
        cluster = fleet.clusters[row.source]
        yield cluster, _exchange(row, epoch, has_times=cluster.clock.is_set)
    for cluster in clusters:
        yield from ((cluster, event) for event in _closing(cluster))


def source_event_of(cluster: Cluster, epoch: str) -> SourceEvent:
    """Return the event that introduces a cluster to a reader."""
    return replace(
        cluster.description_event(),
        protocol=PROTOCOL_VERSION,
        name=cluster.name,
        routine_states=cluster.changes.routine_states,
        note=None,
        epoch=epoch,
        first_epochs=cluster.exchanges.numbering.spans,
    )


def history_event_of(fleet: Fleet, cluster: Cluster, epoch: str, *, resends_changes: bool) -> History:
    """Return the event that carries a cluster's peaks, past activity and open rows."""
    return History(
        epoch=epoch,
        first_relays=cluster.first_relays,
        peaks=dict(cluster.nodes.peaks.highest),
        combined_peaks=dict(fleet.peaks.highest),
        activity=cluster.activity.total,
        activity_by_second=tuple(cluster.activity.by_second),
        activity_by_minute=tuple(cluster.activity.by_minute),
        activity_by_hour=tuple(cluster.activity.by_hour),
        dropped_failures=tuple(cluster.changes.dropped_failures),
        activity_covered_s=cluster.activity.seen_s,
        open_seqs=tuple(row.seq for row in cluster.exchanges.open.values()),
        evicted=cluster.evicted,
        resends_changes=resends_changes,
    )


def _opening(fleet: Fleet, cluster: Cluster, epoch: str) -> Iterator[Event]:
    yield source_event_of(cluster, epoch)
    yield history_event_of(fleet, cluster, epoch, resends_changes=True)
    for scope, note in cluster.notes.items():
        yield SourceEvent(note=note, scope=(scope,))
    for scope, moment in cluster.polled_at.items():
        yield SourceEvent(polled_at=moment, scope=(scope,))
    if cluster.clock_warning is not None and cluster.clock.is_set:
        yield SourceEvent(clock_warning=cluster.clock_warning.text, ts=cluster.clock_warning.moment)
    yield from (_link(cluster, scope) for scope in SCOPES if cluster.links[scope].state != "up")
    yield Sync(stage="begin", scope=_readable_scopes(cluster))


def _closing(cluster: Cluster) -> Iterator[Event]:
    if "nodes" not in cluster.syncing and cluster.nodes.counts != cluster.nodes.peaks.settled:
        # A sync broke off here. So must the reader's, or its half-changed counts would become peaks.
        yield SourceEvent(link="down", scope=("nodes",))
        yield _link(cluster, "nodes")
    yield Sync(stage="end", scope=tuple(scope for scope in SCOPES if scope not in cluster.syncing))
    yield SourceEvent(partial=tuple(sorted(cluster.partial)), listed_at=cluster.changes.listed_at)


def _link(cluster: Cluster, scope: Scope) -> SourceEvent:
    link = cluster.links[scope]
    return SourceEvent(link=link.state, scope=(scope,), reason=link.reason, link_since=link.since)


def _readable_scopes(cluster: Cluster) -> tuple[Scope, ...]:
    """Leave out what has never been read, which a sync would declare empty."""
    return tuple(scope for scope in SCOPES if cluster.links[scope].state == "up" or cluster.has_data(scope))


def _records(cluster: Cluster) -> Iterator[Event]:
    for table in cluster.tables.values():
        yield from table.records()
    jobs = cluster.jobs
    # Where the source is in the middle of a sync, start the reader's afresh at the same point, so both end alike.
    # Processes go first, because listing one can count as listing its job.
    if (keys := jobs.processes.seen_in_sync) is not None:
        yield Sync(stage="begin", scope=("processes",))
        yield from (jobs.processes.by_job[job_id][key] for job_id, key in keys)
    if jobs.seen_in_sync is not None:
        yield Sync(stage="begin", scope=("jobs",))
        yield from filter(None, (jobs.reports_of(job_id).own for job_id in jobs.seen_in_sync))
    if cluster.nodes.seen_in_sync is not None:
        yield Sync(stage="begin", scope=("nodes",))
        yield from map(cluster.nodes.by_id.__getitem__, cluster.nodes.seen_in_sync)


def _with_whole_labels(event: Event) -> Event:
    """Make a record's labels replace the reader's. They are empty once removed, and None if never given."""
    if isinstance(event, Node | Job | Process):
        return replace(event, labels=ABSENT if event.labels is None else replacing_labels(event.labels))
    return event


def _latest_rows(fleet: Fleet, count: int) -> Iterator[ExchangeRow]:
    rows = fleet.log.rows
    numbers = {
        *deque(chain.from_iterable(rows.scan(fleet.log.schema.notable, update_row=None)), maxlen=count),
        *range(rows.next_number - min(count, len(rows)), rows.next_number),
        *(row.number for cluster in fleet.clusters.values() for row in cluster.exchanges.open.values()),
    }
    return filter(None, map(rows.get, sorted(numbers)))


def _exchange(row: ExchangeRow, epoch: str, *, has_times: bool) -> Exchange:
    return Exchange(
        ts=min(max(0.0, row.started + (row.elapsed_s or 0)), MAX_EPOCH_S) if has_times else None,
        id=row.id,
        life=_LIFE_OF[row.status],
        name=row.name,
        direction=row.direction,
        job=row.job,
        process=row.process,
        node=row.node,
        elapsed_s=row.elapsed_s,
        slow_after_s=row.slow_after_s,
        warning=row.warning,
        details=row.details,
        labels=row.labels,
        epoch=epoch,
        seq=row.seq,
        row_started=row.started,
    )
