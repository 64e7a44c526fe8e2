"""Records a session as it goes. A thread does the writing, so that no disk can hold up the screen."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from functools import partial
from queue import SimpleQueue

from jobtop.history.index.spacing import segment_events
from jobtop.model.cluster import Cluster
from jobtop.model.fleet import Fleet
from jobtop.model.snapshot import snapshot_of
from jobtop.protocol.events import Event, Exchange
from jobtop.protocol.framing import BATCH_EVENTS
from jobtop.recording.encoder import RecordingEncoder, encode_lines
from jobtop.recording.indexer import Indexer
from jobtop.recording.rotation import FileLost, RotatingFile
from jobtop.session import Session
from jobtop.timing.ticker import Ticker

FLUSH_INTERVAL_S = 0.25
MAX_BACKLOG_BATCHES = 1000
"""The backlog at which the recording stops, since a live source cannot wait for the disk."""
FILE_BACKLOG_BATCHES = 4
"""The backlog at which reading a file or a pipe waits for the disk."""
ROWS_CARRIED_OVER = 1000
"""How many of the latest exchanges a new part repeats, beside the open ones. The earlier parts have the rest."""
_CLOSING_TIMEOUT_S = 10
"""How long closing waits for each batch that is left to write."""
_BACKLOG_POLL_S = 0.002

_logger = logging.getLogger(__name__)


class Recorder:
    """Writes what a session accepts to `files`, while `running`."""

    def __init__(self, session: Session, files: RotatingFile) -> None:
        self.files = files
        self.failure: str | None = None
        """Why the recording stopped."""
        self.has_kept_data = True
        """Whether what was written before a failure is in the file."""
        self.indexer = Indexer(files.path)
        self._unindexed = 0
        """How many events have been queued since the index was last extended."""
        self._session = session
        self._encoder = RecordingEncoder(session.fleet, files.continues)
        self._pending: list[Event] = []
        self._tasks: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._full_at_bytes = files.full_at_bytes(opening_bytes=0)
        """The size at which to rotate. None if there is no rotation, and while the writing thread starts a part."""
        self._awaits_data = bool(files.replaced)
        """Whether writing waits for data, so that mere connection errors do not replace an earlier recording."""
        session.add_event_listener(self._on_event)
        session.backpressure = self.wait_for_disk

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Record for the length of a `with` block, and then finish the file. The session must stop first."""
        writer = threading.Thread(target=self._run_writer, name="recorder", daemon=True)
        writer.start()
        flusher = asyncio.create_task(self._flush_regularly())
        if self.files.continues:
            self.indexer.request()
        try:
            with self._session.on_tick(self._on_tick):
                yield
        finally:
            flusher.cancel()
            self._pending += self._encoder.closing_events()
            self._queue_pending()
            self._tasks.put(None)
            self._join(writer)
            if self._awaits_data and self.failure is None:
                self.failure = f"no source gave any data, so {self.files.replaced[0]} is left as it was"
                self.has_kept_data = False
            self.indexer.stop()

    async def wait_for_disk(self, backlog_batches: int = FILE_BACKLOG_BATCHES) -> None:
        """Return once no more than this is left to write, or the recording has stopped."""
        while self._tasks.qsize() > backlog_batches and self.failure is None:
            await asyncio.sleep(_BACKLOG_POLL_S)

    async def write_pending(self) -> None:
        """Return once every event so far is in the file, or the recording has stopped."""
        is_written = threading.Event()
        self._queue_pending()
        self._tasks.put(is_written.set)
        while not is_written.is_set() and self.failure is None:
            await asyncio.sleep(_BACKLOG_POLL_S)

    async def finish_index(self) -> None:
        """Bring the index up to the end of the finished file, if the recording is long enough to have one."""
        if self.indexer.has_started or self._is_index_due():
            self.indexer.request()
            await self.indexer.wait()

    def _is_index_due(self) -> bool:
        return self._unindexed >= segment_events(self._session.fleet) and not self.files.is_device

    def _join(self, writer: threading.Thread) -> None:
        while writer.is_alive():
            backlog = self._tasks.qsize()
            writer.join(_CLOSING_TIMEOUT_S)
            if writer.is_alive() and self._tasks.qsize() == backlog:
                self._fail("the disk does not answer")
                return

    def _on_event(self, cluster: Cluster, event: Event, seq: int | None) -> None:
        if self.failure is None:
            self._pending += self._encoder.events_for(cluster, event, seq)
            if len(self._pending) >= BATCH_EVENTS:
                self._flush()

    def _on_tick(self) -> None:
        # Ticks alone must not fill the backlog while a file waits for a pipe's slow reader.
        if self._tasks.qsize() <= FILE_BACKLOG_BATCHES:
            self._pending += self._encoder.tick_events()

    async def _flush_regularly(self) -> None:
        async for _ in Ticker(FLUSH_INTERVAL_S):
            await self.wait_for_disk()
            # Before the flush, so that what has been counted has had time to reach the file.
            if self._is_index_due():
                self._unindexed = 0
                self.indexer.request()
            self._flush()

    def _flush(self) -> None:
        if self._full_at_bytes and self.files.size_bytes >= self._full_at_bytes and self.failure is None:
            self._full_at_bytes = None
            self._pending += self._encoder.closing_events()
            self._queue_pending()
            self._tasks.put(partial(self._start_part, snapshot_of(self._session.fleet)))
        self._queue_pending()

    def _queue_pending(self) -> None:
        if self._awaits_data and not any(cluster.has_data(None) for cluster in self._session.fleet.clusters.values()):
            return
        self._awaits_data = False
        events, self._pending = self._pending, []
        if self._tasks.qsize() > MAX_BACKLOG_BATCHES:
            self._fail("the disk does not keep up")
        if events and self.failure is None:
            self._unindexed += len(events)
            self._tasks.put(partial(self._write, events))

    def _fail(self, cause: str) -> None:
        self.failure = self.failure or f"recording stopped: {self.files.path}: {cause}"

    # The writing thread.

    def _run_writer(self) -> None:
        try:
            for task in iter(self._tasks.get, None):
                task()
            self.files.close()
        except OSError as error:
            self.has_kept_data = not isinstance(error, FileLost)
            self._fail(error.strerror or str(error))
        except Exception as error:
            _logger.exception("a fault in the recorder")
            self._fail(f"a fault in jobtop ({type(error).__name__}); --log-file has the rest")
        with suppress(OSError):
            self.files.close()

    def _write(self, events: Iterable[Event]) -> None:
        for lines in encode_lines(events):
            self.files.write(lines)

    def _start_part(self, snapshot: Fleet) -> None:
        self.files.rotate()
        # It may have been taken in the middle of a batch, where the activity lags behind the clock.
        for cluster in snapshot.clusters.values():
            cluster.update_activity()
        self._write(event for event in self._encoder.opening_events(snapshot) if _is_carried_over(event, snapshot))
        self._full_at_bytes = self.files.full_at_bytes(opening_bytes=self.files.size_bytes)


def _is_carried_over(event: Event, snapshot: Fleet) -> bool:
    if not isinstance(event, Exchange) or event.life == "start":
        return True
    cluster = snapshot.streams[0].clusters[None] if event.source is None else snapshot.clusters[event.source]
    return (event.seq or 0) > cluster.exchanges.last_seq - ROWS_CARRIED_OVER
