"""The session: reads every source into the model, keeps time, and routes requests to the sources."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, contextmanager, suppress
from functools import cached_property, partial
from typing import Protocol

from msgspec.structs import replace

from jobtop.errors import SourceError
from jobtop.model.cluster import Cluster
from jobtop.model.fleet import Fleet
from jobtop.model.stream import EventListener, NewerProtocol, Stream
from jobtop.protocol.events import Event, SourceEvent
from jobtop.protocol.framing import Batch
from jobtop.protocol.requests import (
    Attach,
    Detach,
    ListAbilities,
    LoadJobs,
    ReadLog,
    ReadScript,
    Refresh,
    ReplyT,
    Request,
    RequestError,
    RequestMessage,
    Watch,
    decode_reply,
    decode_request,
    encode_request,
    name_of,
    peek_type,
)
from jobtop.sources.base import Source
from jobtop.sources.reconnect import ReconnectPolicy, read_with_reconnects
from jobtop.sources.request_handlers import Abilities
from jobtop.status_log import StatusLogger
from jobtop.timing.background import in_background
from jobtop.timing.pacing import Pacer
from jobtop.timing.ticker import Ticker

TICK_S = 1.0
SUSPENDED_AFTER_S = 5.0
"""The step in time that shows this program to have been suspended, since the session ticks every second."""
_ANNOUNCED_ABILITIES = (ReadLog, LoadJobs, ReadScript, Attach)
_NEVER_ATTACHES = "a relay attaches for no viewer; run jobtop on the login node, or reach it through ssh://"
_REFUSED_WHEN_SHARED = {
    name_of(ReadScript): "a relay serves no scripts, since they may hold secrets",
    name_of(Attach): _NEVER_ATTACHES,
    name_of(Detach): _NEVER_ATTACHES,
}
"""By name, the requests that only the user who runs the source may make, and what anyone else is told."""

_logger = logging.getLogger(__name__)


class ProgressListener(Protocol):
    """Follows the reading of one source."""

    def after_batch(self, *, is_last: bool) -> None:
        """Take note that all that the source has given so far has been applied."""


class SourceReader:
    """One source of a session, the stream that it is read into, and how far the reading has come."""

    def __init__(self, source: Source, stream: Stream) -> None:
        self.source = source
        self.stream = stream
        self.abilities = Abilities(source)
        self._announced = [name_of(kind) for kind in _ANNOUNCED_ABILITIES if self.abilities.has_handler(kind)]
        self.first_batch_at: float | None = None
        """When the first batch came, on the monotonic clock."""
        self.is_mid_batch = False
        """Whether only some slices of a batch have been applied."""
        self.progress_listener: ProgressListener | None = None

    def reads_log_files(self, source_field: str | None) -> bool:
        """Return whether a cluster's logs are this machine's files: neither its source nor a server offers them."""
        is_served = name_of(ReadLog) in self.stream.clusters[source_field].accepts
        return not (is_served or self.abilities.has_handler(ReadLog))

    def log_abilities(self, source_field: str | None) -> Abilities:
        """Return what answers `ReadLog` for a cluster, or raise `RequestError` if nothing ever will."""
        if self.reads_log_files(source_field):
            return self._file_abilities
        if self.stream.has_ended:
            raise RequestError("not_supported", "the source has ended")
        return self.abilities

    def announce_abilities(self, wall: float) -> None:
        """Add to the source's `accepts` the abilities that a viewer must know of without asking."""
        if not self._announced:
            return
        for cluster in self.stream.clusters.values():
            if missing := [name for name in self._announced if name not in cluster.accepts]:
                with self.stream.producer_batch(wall) as push:
                    push(cluster, SourceEvent(accepts=(*cluster.accepts, *missing)))

    @cached_property
    def _file_abilities(self) -> Abilities:
        from jobtop.log_access import LocalLogs

        return Abilities(LocalLogs())


class Session:
    """Reads sources into a fleet, each under its name if it has one. Nothing is read before `run` or `running`."""

    def __init__(
        self,
        fleet: Fleet,
        sources: Sequence[tuple[str | None, Source]],
        *,
        retries_failures: bool = True,
        reopens_after_close: bool = True,
        serves_logs: bool = False,
        is_shared: bool = True,
        wall: Callable[[], float] = time.time,
        log: Callable[[str], None] = _logger.info,
    ) -> None:
        self.fleet = fleet
        self.readers = [
            SourceReader(source, fleet.add_stream(source.address, name, is_live=source.is_live))
            for name, source in sources
        ]
        self.serves_logs = serves_logs
        """Whether a relay's viewers may read the jobs' logs through this session."""
        self._is_shared = is_shared
        """Whether a relay's viewers may be other people than the user who runs it."""
        self.backpressure: Callable[[], Awaitable[None]] | None = None
        """Awaited before more is read of a source that can wait, such as a file."""
        self.tick_count = 0
        self._reconnect_policy = ReconnectPolicy(after_failure=retries_failures, after_close=reopens_after_close)
        self._status_logger = StatusLogger(fleet, log)
        self._wall = wall
        self._last_wall = wall()
        self._pacer = Pacer()
        self._progress = asyncio.Event()
        self._tick_or_watch = asyncio.Event()
        self._tick_listeners: list[Callable[[], None]] = []
        self._watchers: dict[object, tuple[str, ...]] = {}

    # Reading.

    async def run(self) -> None:
        """Read the sources until cancelled. Tick once a second, and once more at the end."""
        try:
            async with asyncio.TaskGroup() as tasks:
                for reader in self.readers:
                    tasks.create_task(self._read(reader))
                async for _ in Ticker(TICK_S):
                    self.tick()
        finally:
            for reader in self.readers:
                reader.abilities.cancel_all()
            self.tick()

    def running(self) -> AbstractAsyncContextManager[None]:
        """Run in the background for the length of a `with` block."""
        return in_background(self.run())

    async def until(self, condition: Callable[[], bool], timeout_s: float | None, *, is_urgent: bool = True) -> bool:
        """Wait for a condition, and return whether it holds.

        It is tested after each tick and change of the watched jobs, and if urgent, after each batch and disconnection.
        """
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                while not condition():
                    await (self._progress if is_urgent else self._tick_or_watch).wait()
        return condition()

    def has_result_from_all(self) -> bool:
        """Return whether each source has sent events, failed or ended."""
        return all(
            reader.stream.has_ended
            or (reader.stream.link is not None and reader.stream.link.state != "up")
            or (reader.stream.accepted > 0 and not reader.is_mid_batch)
            for reader in self.readers
        )

    def add_event_listener(self, listener: EventListener) -> None:
        """Call `listener` with every event that the model accepts from now on."""
        for stream in self.fleet.streams:
            stream.listener = listener if stream.listener is None else partial(_call_both, stream.listener, listener)

    async def _read(self, reader: SourceReader) -> None:
        await read_with_reconnects(
            reader.source,
            self._reconnect_policy,
            on_batch=partial(self._apply_batch, reader),
            on_disconnect=partial(self._record_disconnect, reader),
        )

    async def _apply_batch(self, reader: SourceReader, batch: Batch) -> None:
        source, stream = reader.source, reader.stream
        reader.first_batch_at = reader.first_batch_at or time.monotonic()
        reader.is_mid_batch = True
        try:
            for batch_slice in batch.slices():
                await self._pacer.maybe_yield()
                if self.backpressure is not None and source.is_read_once:
                    await self.backpressure()
                stream.apply_batch(batch_slice, self.now())
                reader.announce_abilities(self.now())
        except NewerProtocol as error:
            raise SourceError(str(error)) from None
        finally:
            reader.is_mid_batch = False
        if source.is_live:
            accepted = frozenset(name for cluster in stream.clusters.values() for name in cluster.accepts)
            source.requests.set_accepted(accepted)
        if reader.progress_listener is not None:
            reader.progress_listener.after_batch(is_last=False)
        self._wake_waiters()

    def _record_disconnect(self, reader: SourceReader, error: SourceError | None, *, is_final: bool) -> None:
        if error is not None:
            reader.stream.set_link(error.link, str(error), self.now())
        elif reader.progress_listener is not None:
            reader.progress_listener.after_batch(is_last=True)
        if is_final:
            reader.stream.end(self.now())
        self._status_logger.log_changes()
        self._wake_waiters()

    def _wake_waiters(self) -> None:
        self._progress.set()
        self._progress.clear()

    def _wake_all_waiters(self) -> None:
        self._wake_waiters()
        self._tick_or_watch.set()
        self._tick_or_watch.clear()

    # Time.

    def now(self) -> float:
        """Return the machine's time. If this program was suspended since the last call, first record that gap."""
        wall, previous = self._wall(), self._last_wall
        self._last_wall = wall
        if wall - previous > SUSPENDED_AFTER_S:
            for reader in self.readers:
                reader.stream.skip_suspended_time(wall)
        return wall

    def tick(self) -> None:
        """Advance the model's clocks, and call the tick listeners. `run` does this; other code uses `on_tick`."""
        self.fleet.tick(self.now())
        self.tick_count += 1
        self._status_logger.log_changes()
        for listener in list(self._tick_listeners):
            listener()
        self._wake_all_waiters()

    @contextmanager
    def on_tick(self, listener: Callable[[], None]) -> Iterator[None]:
        """Call `listener` after each tick, for the length of a `with` block."""
        self._tick_listeners.append(listener)
        try:
            yield
        finally:
            self._tick_listeners.remove(listener)

    # Requests.

    async def ask(self, cluster_name: str, request: Request[ReplyT], *, timeout_s: float | None = None) -> ReplyT:
        """Return a cluster's reply to a request, however many relays away it is, or raise `RequestError`.

        Cancelling the call cancels the source's handler. The timeout is the request type's own, unless one is given.
        """
        reader, source_field = self._find_cluster(cluster_name)
        message = replace(encode_request(request, timeout_s), source=source_field)
        abilities = reader.log_abilities(source_field) if isinstance(request, ReadLog) else reader.abilities
        return decode_reply(request, await abilities.answer(message))

    async def ask_encoded(self, cluster_name: str, message: RequestMessage) -> bytes:
        """Like `ask`, for a relay's viewer. The relay need not know the types of the request and its reply.

        Logs are the exception. They need `serves_logs`, and `log_access` says which are served. Only the user
        who runs the relay may read scripts or attach.
        """
        reader, source_field = self._find_cluster(cluster_name)
        message = replace(message, source=source_field)
        name = peek_type(message.body)
        if name in _REFUSED_WHEN_SHARED and self._is_shared:
            raise RequestError("not_supported", _REFUSED_WHEN_SHARED[name])
        if name != name_of(ReadLog):
            return await reader.abilities.answer(message)
        if not self.serves_logs:
            raise RequestError("not_supported", "a relay on the way does not serve logs; start it with --logs")
        from jobtop.log_access import require_reported, restrict_to_source

        cluster = reader.stream.clusters[source_field]
        if self._is_shared:
            message = restrict_to_source(cluster, message)
        elif reader.reads_log_files(source_field) or reader.abilities.has_handler(ReadLog):
            require_reported(cluster, decode_request(message, ReadLog))
        return await reader.log_abilities(source_field).answer(message)

    def add_event(self, cluster_name: str, event: Event) -> None:
        """Apply an event that this program has worked out itself, as if the cluster's source had sent it."""
        reader, source_field = self._find_cluster(cluster_name)
        with reader.stream.producer_batch(self.now()) as push:
            push(reader.stream.clusters[source_field], event)

    def reads_log_files(self, cluster_name: str) -> bool:
        """Return whether a cluster's logs are read from this machine's files."""
        with suppress(RequestError):
            reader, source_field = self._find_cluster(cluster_name)
            return reader.reads_log_files(source_field)
        return False

    def _find_cluster(self, name: str) -> tuple[SourceReader, str | None]:
        """Return the reader that carries a cluster, and the `source` field of its events; or raise `RequestError`."""
        for reader in self.readers:
            for source_field, cluster in reader.stream.clusters.items():
                if cluster.name == name:
                    return reader, source_field
        raise RequestError("unavailable", f"no source is named {name}")

    async def abilities(self, cluster_name: str) -> frozenset[str]:
        """Return the names of the requests that a cluster replies to, or raise `RequestError` if it is out of reach."""
        return await self.ask(cluster_name, ListAbilities())

    def watch(self, watcher: object, jobs: Iterable[str]) -> None:
        """Ask every source for the costly detail of some jobs, in place of what this watcher asked for before."""
        self._watchers[watcher] = tuple(jobs)
        if not self._watchers[watcher]:
            del self._watchers[watcher]
        watch = Watch(list(self.watched_jobs))
        for reader in self.readers:
            reader.abilities.notify(watch)
        self._wake_all_waiters()

    @property
    def watched_jobs(self) -> tuple[str, ...]:
        """The names that any watcher has given."""
        return tuple(dict.fromkeys(job for wanted in self._watchers.values() for job in wanted))

    def refresh(self) -> bool:
        """Ask for a poll now. Return whether any source accepts such a request."""
        accepting = [reader for reader in self.readers if name_of(Refresh) in reader.source.requests.accepted]
        for reader in accepting:
            reader.abilities.notify(Refresh())
        return bool(accepting)


def _call_both(first: EventListener, second: EventListener, cluster: Cluster, event: Event, seq: int | None) -> None:
    first(cluster, event, seq)
    second(cluster, event, seq)
