"""Sends every event that the relay's model accepts to every viewer."""

import asyncio
import secrets
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from jobtop.model.cluster import Cluster
from jobtop.model.relay_encoder import RelayEncoder
from jobtop.model.snapshot import snapshot_of
from jobtop.model.stream import NO_DATA_YET, SILENCE_S, Stream
from jobtop.protocol.events import Event, SourceEvent, Tick, replace
from jobtop.protocol.framing import BATCH_EVENTS, encode_frames
from jobtop.protocol.requests import ReadLog, name_of
from jobtop.session import Session, SourceReader

BATCH_S = 0.05
MAX_BACKLOG_BYTES = 32 * 2**20
"""Viewers share their frames, so this also bounds the backlog of all of them together."""
_NO_VALID_EVENT_YET = (
    "connected, but its messages give no valid event; jobtop map, on the host that reads it, shows why"
)


def _is_silent(reader: SourceReader) -> bool:
    """Return whether a source is connected, but has sent no valid event."""
    stream = reader.stream
    return stream.link is not None and stream.link.state == "up" and not stream.accepted


def _is_overdue(reader: SourceReader) -> bool:
    return reader.first_batch_at is not None and time.monotonic() - reader.first_batch_at >= SILENCE_S


def _why_no_events(stream: Stream) -> str | None:
    """Return the reason to give for a stream that is connected and has had no valid event, or None for any other."""
    link = stream.link
    if stream.accepted or link is None:
        return None
    if stream.unused is None or not stream.unused.total:
        return NO_DATA_YET if link.state == "up" else None
    # Given again at each tick, or the stream would take further messages for a greeting that no data follows.
    return _NO_VALID_EVENT_YET if link.state == "up" or link.reason in (NO_DATA_YET, _NO_VALID_EVENT_YET) else None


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
        self._report_failures()
        self.flush()
        events = self._encoder.initial_events(snapshot_of(self._session.fleet))
        viewer = ViewerQueue(encode_frames(map(_offer_logs, events) if self._session.serves_logs else events))
        self._viewers.add(viewer)
        try:
            yield viewer
        finally:
            self._viewers.remove(viewer)

    async def wait_for_sources(self) -> None:
        """Wait briefly for the first event of each source that has just connected, so that a viewer gets them all."""
        readers = [reader for reader in self._session.readers if reader.stream.is_live]
        await self._session.until(lambda: all(_is_overdue(each) for each in readers if _is_silent(each)), SILENCE_S)

    def send_ticks(self) -> None:
        """Send viewers the time, so that a hung exchange ages for them too. Call it at each of the session's ticks."""
        self._report_failures()
        for cluster in self._session.fleet.clusters.values():
            if cluster.clock.is_set:
                self._send(self._encoder.stamp(cluster, Tick()))

    def _report_failures(self) -> None:
        """Turn what only the relay knows of a source's problems into events, so that viewers show it too."""
        for reader in self._session.readers:
            stream, now = reader.stream, self._session.now()
            if _is_silent(reader) and stream.has_ended:
                stream.set_link("down", "no valid event", now)
            elif stream.is_live and _is_overdue(reader) and (reason := _why_no_events(stream)):
                stream.set_link("down", reason, now)
            if stream.link is not None and stream.link.state != "up":
                stream.ensure_cluster(now)
            for cluster in stream.truncated_recordings():
                if not cluster.notes:
                    with stream.producer_batch(now) as push:
                        push(cluster, SourceEvent(note="the relay's recording is cut short, or still being written"))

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
