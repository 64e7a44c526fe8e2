"""A stretch of the history as a recording, which opens on the screen that it was saved from."""

from collections.abc import Iterator

from jobtop.history.history import FleetHistory
from jobtop.model.cluster import Cluster
from jobtop.model.snapshot import snapshot_of
from jobtop.protocol.events import Event, Recording
from jobtop.recording.encoder import RecordingEncoder, encode_lines
from jobtop.timing.steps import run_steps


def encode_incident(history: FleetHistory, start: float, end: float, bookmark: Recording) -> Iterator[bytes]:
    """Yield the file. Pass a snapshot of the history."""
    return encode_lines(_events(history, start, end, bookmark))


def _events(history: FleetHistory, start: float, end: float, bookmark: Recording) -> Iterator[Event]:
    position = run_steps(history.seek(start))
    script = RecordingEncoder(position.fleet)
    yield from script.opening_events(snapshot_of(position.fleet))
    taken: list[Event] = []

    def take(cluster: Cluster, event: Event, seq: int | None) -> None:
        taken.extend(script.events_for(cluster, event, seq))

    for _ in history.replay(position, end, take):
        yield from taken
        taken.clear()
    yield from taken
    yield from script.closing_events(bookmark)
