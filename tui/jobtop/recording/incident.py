"""Incident files: a span of the history saved as a recording, which opens on the screen that it was saved from."""

from collections.abc import Iterator

from jobtop.history.history import FleetHistory
from jobtop.model.cluster import Cluster
from jobtop.model.snapshot import snapshot_of
from jobtop.protocol.events import Event, Recording
from jobtop.recording.encoder import RecordingEncoder, encode_lines
from jobtop.timing.steps import run_steps


def encode_incident(history: FleetHistory, start: float, end: float, bookmark: Recording) -> Iterator[bytes]:
    """Yield the bytes of an incident file. `history` must not change meanwhile: pass a snapshot."""
    return encode_lines(_events(history, start, end, bookmark))


def _events(history: FleetHistory, start: float, end: float, bookmark: Recording) -> Iterator[Event]:
    position = run_steps(history.seek(start))
    encoder = RecordingEncoder(position.fleet)
    yield from encoder.opening_events(snapshot_of(position.fleet))
    pending: list[Event] = []

    def on_event(cluster: Cluster, event: Event, seq: int | None) -> None:
        pending.extend(encoder.events_for(cluster, event, seq))

    for _ in history.replay(position, end, on_event):
        yield from pending
        pending.clear()
    yield from pending
    yield from encoder.closing_events(bookmark)
