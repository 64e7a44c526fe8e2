"""Records a session as it goes. A thread does the writing, so that no disk can hold up the screen."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from functools import partial
from itertools import cycle
from queue import SimpleQueue
from threading import Thread

from jobtop.model.checkpoint import checkpoint
from jobtop.model.cluster import Cluster
from jobtop.model.events import Event, Exchange
from jobtop.model.fleet import Fleet
from jobtop.model.framing import BATCH_EVENTS
from jobtop.recording.parts import PartFiles
from jobtop.recording.script import Script, as_lines
from jobtop.session import Session

FLUSHES_PER_S = 4
MAX_BACKLOG_BATCHES = 1000
ROWS_CARRIED_OVER = 1000
"""A new part repeats the open exchanges, and this many of the latest. The earlier parts have the rest."""
_CLOSING_PATIENCE_S = 10


class Recorder:
    def __init__(self, session: Session, files: PartFiles) -> None:
        self.files = files
        self.failure: str | None = None
        """Why the recording stopped. What was written until then stays."""
        self._session = session
        self._script = Script(session.fleet)
        self._pending: list[Event] = []
        self._tasks: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._full_at_bytes = files.rotation and files.rotation.part_bytes
        session.echo_to(self._take)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        writer = Thread(target=self._work, name="recorder", daemon=True)
        writer.start()
        timekeeper = asyncio.create_task(self._keep_time())
        try:
            yield
        finally:
            timekeeper.cancel()
            self._session.tick()
            self._pending += self._script.closing()
            self._hand_over()
            self._tasks.put(None)
            writer.join(_CLOSING_PATIENCE_S)
            if writer.is_alive():
                self._fail("the disk does not answer")

    def _take(self, cluster: Cluster, event: Event, seq: int | None) -> None:
        if self.failure is None:
            self._pending += self._script.taken(cluster, event, seq)
            if len(self._pending) >= BATCH_EVENTS:
                self._flush()

    async def _keep_time(self) -> None:
        for turn in cycle(range(FLUSHES_PER_S)):
            await asyncio.sleep(1 / FLUSHES_PER_S)
            if not turn:
                self._session.tick()
                self._pending += self._script.ticks()
            self._flush()

    def _flush(self) -> None:
        if self._full_at_bytes and self.files.size_bytes >= self._full_at_bytes and self.failure is None:
            self._full_at_bytes = None
            self._pending += self._script.closing()
            self._hand_over()
            self._tasks.put(partial(self._start_part, checkpoint(self._session.fleet)))
        self._hand_over()

    def _hand_over(self) -> None:
        events, self._pending = self._pending, []
        if self._tasks.qsize() > MAX_BACKLOG_BATCHES:
            self._fail("the disk does not keep up")
        if events and self.failure is None:
            self._tasks.put(partial(self._write, events))

    def _fail(self, cause: str) -> None:
        self.failure = self.failure or f"recording stopped: {self.files.path}: {cause}"

    # The writing thread.

    def _work(self) -> None:
        try:
            for task in iter(self._tasks.get, None):
                task()
            self.files.close()
            self.files.discard_if_empty()
        except OSError as error:
            self._fail(error.strerror or str(error))
            with suppress(OSError):
                self.files.close()

    def _write(self, events: Iterable[Event]) -> None:
        deque(map(self.files.write, as_lines(events)), maxlen=0)

    def _start_part(self, state: Fleet) -> None:
        assert self.files.rotation is not None
        self.files.rotate()
        self._write(event for event in self._script.opening(state) if _is_carried_over(event, state))
        # A part must hold more than its opening, however large the cluster.
        self._full_at_bytes = max(self.files.rotation.part_bytes, 2 * self.files.size_bytes)


def _is_carried_over(event: Event, state: Fleet) -> bool:
    if not isinstance(event, Exchange) or event.life == "start":
        return True
    cluster = state.streams[0].clusters[None] if event.source is None else state.clusters[event.source]
    return (event.seq or 0) > cluster.exchanges.last_seq - ROWS_CARRIED_OVER
