"""Applies the events that producers push to the relay's `/ingest` route."""

import asyncio
import secrets
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from http import HTTPStatus
from itertools import count

from websockets.asyncio.server import ServerConnection
from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode
from websockets.http11 import Response

from jobtop.bounded_dict import put_bounded
from jobtop.model.cluster import Cluster
from jobtop.model.exchanges.tracker import MAX_OPEN, shift_start_event
from jobtop.model.jobs.per_job import key_of
from jobtop.model.stream import NewerProtocol
from jobtop.protocol.events import (
    ABSENT,
    FINISHED_JOB_STATES,
    MAX_ID_CHARS,
    PROTOCOL_VERSION,
    SCOPES,
    Event,
    Exchange,
    Job,
    Phase,
    Process,
    SourceEvent,
    Upsert,
    replace,
)
from jobtop.protocol.framing import MAX_FRAME_BYTES, Batch, parse_frame
from jobtop.protocol.validation import RejectedEvent, validate_events
from jobtop.relay.producer_clock import ProducerClock, PushedEvent, time_shift_update
from jobtop.session import Session
from jobtop.sources.base import Batches, Source, SourceOptions
from jobtop.sources.sync_events import full_sync, opening_events
from jobtop.timing.pacing import Pacer

NAME_WAIT_S = 1
"""How long a source that has sent nothing yet gets to name itself."""
ALREADY_RELAYED_MESSAGE = (
    "this source is a relay or a recording, whose numbering has no room for more; report to the first relay"
)

Push = Callable[[Cluster, Event], int | None]


class EmptySource(Source):
    """A live source with no data, which producers join on a relay that has no other."""

    def __init__(self) -> None:
        super().__init__("ingest", SourceOptions())

    async def read(self) -> Batches:
        yield Batch.of(opening_events(self.address))
        yield Batch.of(full_sync(SCOPES, ()))
        await asyncio.Future()


async def prepare_for_producer(session: Session, connection: ServerConnection) -> Response | None:
    """Get ready for a producer whose token is right. Return a refusal if the first source cannot have its events."""
    stream = session.readers[0].stream
    await session.until(lambda: bool(stream.clusters), NAME_WAIT_S)
    stream.ensure_cluster(session.now())
    if (cluster := stream.first_cluster) is None:
        return connection.respond(HTTPStatus.SERVICE_UNAVAILABLE, "this relay is still reaching its first source\n")
    if cluster.exchanges.is_relayed:
        return connection.respond(HTTPStatus.CONFLICT, f"{ALREADY_RELAYED_MESSAGE}\n")
    connection.protocol.max_message_size = MAX_FRAME_BYTES
    return None


async def serve_producer(session: Session, pacer: Pacer, connection: ServerConnection) -> None:
    """Apply a producer's events until it disconnects."""
    producer = ProducerConnection(session)
    try:
        with suppress(ConnectionClosed):
            for number in count(1):
                for batch_slice in parse_frame(await connection.recv(decode=False), number).slices():
                    producer.apply_batch(batch_slice)
                    await pacer.maybe_yield()
    except NewerProtocol as error:
        await connection.close(CloseCode.POLICY_VIOLATION, str(error))
    finally:
        producer.close(is_clean=connection.close_code == CloseCode.NORMAL_CLOSURE)


class ProducerConnection:
    """Applies one producer's events. It tracks what is unfinished, so that nothing stays live after a disconnect."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._origin = secrets.token_hex(4)
        self._open: dict[tuple[Cluster, str], tuple[str, int]] = {}
        """By the producer's id for an exchange: the id and seq of its row."""
        self._unfinished: dict[tuple[Cluster, str, str | None], None] = {}
        """What has not ended, each as a cluster, a job, and a process or None for the job itself."""
        self._clock = ProducerClock()
        self._present = 0.0
        """The source's time when the last batch came."""

    def apply_batch(self, batch: Batch) -> None:
        """Validate and apply a batch. Raise `NewerProtocol` if the producer is too new."""
        stream = self._session.readers[0].stream
        cluster = next(iter(stream.clusters.values()))
        wall = self._session.now()
        # A file's clock stands still, and says nothing of the present.
        self._present = cluster.clock.time_at(wall) if stream.is_live else wall
        with stream.producer_batch(wall) as push:
            for index, event in enumerate(validate_events(batch.items, stream.count_ignored_field)):
                try:
                    if isinstance(event, RejectedEvent):
                        raise event
                    if isinstance(event, SourceEvent) and (event.protocol or 0) > PROTOCOL_VERSION:
                        raise NewerProtocol(f"this relay speaks protocol {PROTOCOL_VERSION}; upgrade its jobtop")
                    if not isinstance(event, Exchange | Upsert):
                        stream.skipped += 1
                    elif event.source is None:
                        self._apply(push, cluster, event)
                    else:
                        self._apply_to_named(event.source, event)
                except RejectedEvent as rejection:
                    stream.reject(rejection, f"{batch.location(index)} of a producer")
        if (shift_s := self._clock.correct(self._present, wall)) is not None:
            self._shift_unconfirmed_times(shift_s)
        if self._clock.warning is not None:
            with stream.producer_batch(wall) as push:
                push(cluster, SourceEvent(clock_warning=self._clock.warning))
            self._clock.warning = None

    def close(self, *, is_clean: bool) -> None:
        """Mark open exchanges as lost and processes as stale, and after an unclean close jobs as unknown."""
        endings: dict[Cluster, list[Event]] = {}
        for (cluster, _), (row_id, seq) in self._open.items():
            if (row := cluster.exchanges.open.get(row_id)) is not None and row.seq == seq:
                endings.setdefault(cluster, []).append(Exchange(id=row_id, life="lost", origin=self._origin))
        for cluster, name, process_id in self._unfinished:
            if (ending := self._ending_event(cluster, name, process_id, is_clean=is_clean)) is not None:
                endings.setdefault(cluster, []).append(ending)
        for cluster, events in endings.items():
            with self._batch_for(cluster) as push:
                for event in events:
                    push(cluster, event)

    def _shift_unconfirmed_times(self, shift_s: float) -> None:
        """Correct the times that were applied while the producer's clock disagreed with the source's."""
        for cluster, event, seq in self._clock.pop_unconfirmed():
            with self._batch_for(cluster) as push:
                if isinstance(event, Exchange):
                    if (row := cluster.exchanges.open.get(event.id or "")) is not None and row.seq == seq:
                        push(cluster, replace(shift_start_event(row, shift_s), origin=self._origin))
                elif (update := time_shift_update(event, shift_s)) is not None and _is_stored(cluster, event):
                    push(cluster, update)

    def _ending_event(self, cluster: Cluster, name: str, process_id: str | None, *, is_clean: bool) -> Event | None:
        # A record that a later connection has sent again has that one's origin, and is left alone.
        job_id = cluster.jobs.resolve_alias(name)
        if process_id is not None:
            process = cluster.jobs.processes.get(job_id, process_id)
            if process and process.origin == self._origin and process.run_ended is None:
                return Process(job=job_id, id=process_id, stale=True, origin=self._origin)
        elif not is_clean:
            job = cluster.jobs.reports_of(job_id).pushed
            if job and job.origin == self._origin and job.state not in FINISHED_JOB_STATES:
                return Job(id=job_id, state="unknown", origin=self._origin)
        return None

    def _batch_for(self, cluster: Cluster) -> AbstractContextManager[Push]:
        return self._session.fleet.stream_of(cluster).producer_batch(self._session.now())

    def _apply_to_named(self, name: str, event: PushedEvent) -> None:
        if (cluster := self._session.fleet.clusters.get(name)) is None:
            raise RejectedEvent("source: this relay has no source of that name", name)
        with self._batch_for(cluster) as push:
            self._apply(push, cluster, event)

    def _apply(self, push: Push, cluster: Cluster, event: PushedEvent) -> None:
        if cluster.exchanges.is_relayed:
            raise RejectedEvent(ALREADY_RELAYED_MESSAGE)
        event = self._clock.translate(event, self._present)
        if isinstance(event, Exchange):
            self._apply_exchange(push, cluster, event)
            return
        if isinstance(event, Process):
            known = cluster.jobs.processes.get(cluster.jobs.resolve_alias(event.job), event.id)
            if known and known.stale and known.origin != self._origin and event.stale is ABSENT:
                event = replace(event, stale=None)
            self._track_unfinished((cluster, event.job, event.id), is_live=not (event.run_ended or event.removed))
        elif isinstance(event, Job) and event.state is not ABSENT:
            self._track_unfinished((cluster, event.id, None), is_live=event.state in ("pending", "running", "paused"))
        event = replace(event, origin=self._origin, at=None)
        push(cluster, event)
        self._clock.add_unconfirmed(cluster, event, None)

    def _track_unfinished(self, key: tuple[Cluster, str, str | None], *, is_live: bool) -> None:
        self._unfinished.pop(key, None)
        if is_live:
            put_bounded(self._unfinished, key, None, MAX_OPEN)

    def _apply_exchange(self, push: Push, cluster: Cluster, event: Exchange) -> None:
        row_id, rows = event.id, cluster.exchanges.open
        if event.id is not None:
            row_id, seq = self._open.pop((cluster, event.id), (event.id, 0))
            if row_id in rows and rows[row_id].seq != seq:
                row_id = f"{event.id[: MAX_ID_CHARS - 16]}~{self._origin}"
        pushed = replace(event, id=row_id, origin=self._origin, at=None, epoch=None, seq=None, row_started=None)
        changed = push(cluster, pushed)
        if event.life == "start" and event.id is not None and row_id in rows:
            put_bounded(self._open, (cluster, event.id), (row_id, rows[row_id].seq), MAX_OPEN)
            self._clock.add_unconfirmed(cluster, pushed, None if event.amends else changed)


def _is_stored(cluster: Cluster, event: Upsert) -> bool:
    """Return whether an update to this record would find it, and not bring it back after its removal."""
    jobs = cluster.jobs
    if isinstance(event, Process | Phase):
        table = jobs.processes if isinstance(event, Process) else jobs.phases
        return table.get(jobs.resolve_alias(event.job), key_of(event)) is not None
    return jobs.resolve_alias(event.id) in jobs.by_id if isinstance(event, Job) else event.id in cluster.nodes.by_id
