"""Sends every event that the relay's model accepts to every viewer."""

import asyncio
import secrets
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from jobtop.model.cluster import Cluster
from jobtop.model.relay_encoder import RelayEncoder
from jobtop.model.snapshot import snapshot_of
from jobtop.protocol.events import Event, SourceEvent, Tick, replace
from jobtop.protocol.framing import BATCH_EVENTS, encode_frames
from jobtop.protocol.requests import ReadLog, name_of
from jobtop.relay.source_problems import report_source_problems
from jobtop.session import Session

BATCH_S = 0.05
MAX_BACKLOG_BYTES = 32 * 2**20
"""The most that a viewer may be behind. Viewers share their frames, so it also bounds all of them together."""


def _offer_logs(event: Event) -> Event:
    """Add `ReadLog` to an event's `accepts`, so that viewers ask for logs, and do not read their own files."""
    if type(event) is SourceEvent and event.accepts is not None and name_of(ReadLog) not in event.accepts:
        return replace(event, accepts=(*event.accepts, name_of(ReadLog)))
    return event


class ViewerQueue:
    """The frames that one viewer has yet to be sent."""

    def __init__(self, initial_frames: Iterator[bytes]) -> None:
        self.initial_frames = initial_frames
        """The model as it was when the viewer joined."""
        self.overrun = asyncio.Event()
        """Set once the viewer is too far behind, and frames have been dropped."""
        self._frames: deque[bytes] = deque()
        self.backlog_bytes = 0
        self.has_frames = asyncio.Event()

    def put(self, frame: bytes) -> None:
        """Queue a frame, or set `overrun` if the backlog is full."""
        if self.backlog_bytes > MAX_BACKLOG_BYTES:
            self._frames.clear()
            self.overrun.set()
            return
        self._frames.append(frame)
        self.backlog_bytes += len(frame)
        self.has_frames.set()

    def next_frame(self) -> bytes | None:
        """Remove and return the oldest frame, or None if there is none."""
        if not self._frames:
            self.has_frames.clear()
            return None
        self.backlog_bytes -= len(self._frames[0])
        return self._frames.popleft()


class Broadcast:
    """Batches a session's accepted events into frames, which it encodes once and queues for every viewer."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._encoder = RelayEncoder(session.fleet, secrets.token_hex(6))
        self._viewers: set[ViewerQueue] = set()
        self._pending: list[Event] = []
        self._timer: asyncio.TimerHandle | None = None
        session.add_event_listener(self._on_event)

    @contextmanager
    def add_viewer(self) -> Iterator[ViewerQueue]:
        """Give a new viewer's queue, which is filled for the length of a `with` block."""
        report_source_problems(self._session)
        self.flush()
        events = self._encoder.initial_events(snapshot_of(self._session.fleet))
        viewer = ViewerQueue(encode_frames(map(_offer_logs, events) if self._session.serves_logs else events))
        self._viewers.add(viewer)
        try:
            yield viewer
        finally:
            self._viewers.remove(viewer)

    def send_ticks(self) -> None:
        """Send viewers the time, so that a hung exchange ages for them too. Call it at each of the session's ticks."""
        report_source_problems(self._session)
        for cluster in self._session.fleet.clusters.values():
            if cluster.clock.is_set:
                self._send(self._encoder.stamp(cluster, Tick()))

    def _on_event(self, cluster: Cluster, event: Event, seq: int | None) -> None:
        for opening in self._encoder.introduce(cluster):
            self._send(opening)
        if self._viewers:
            self._send(self._encoder.encode(cluster, event, seq))

    def _send(self, event: Event) -> None:
        self._pending.append(_offer_logs(event) if self._session.serves_logs else event)
        if len(self._pending) >= BATCH_EVENTS:
            self.flush()
        elif self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(BATCH_S, self.flush)

    def flush(self) -> None:
        """Queue the pending events for every viewer now."""
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
        for frame in encode_frames(self._pending):
            for viewer in self._viewers:
                viewer.put(frame)
        self._pending.clear()
