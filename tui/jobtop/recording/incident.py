"""A stretch of the history as a recording, which opens on the screen that it was saved from."""

from collections.abc import Iterator

from jobtop.model.checkpoint import checkpoint
from jobtop.model.cluster import Cluster
from jobtop.model.events import Event, Recording
from jobtop.past.history import History
from jobtop.recording.script import Script, as_lines
from jobtop.views.listing import finish


def incident_pieces(history: History, start: float, end: float, bookmark: Recording) -> Iterator[bytes]:
    """Yield the file. Pass a snapshot of the history."""
    return as_lines(_events(history, start, end, bookmark))


def _events(history: History, start: float, end: float, bookmark: Recording) -> Iterator[Event]:
    position = finish(history.seek(start))
    script = Script(position.fleet)
    yield from script.opening(checkpoint(position.fleet))
    taken: list[Event] = []

    def take(cluster: Cluster, event: Event, seq: int | None) -> None:
        taken.extend(script.taken(cluster, event, seq))

    for _ in history.play_on(position, end, take):
        yield from taken
        taken.clear()
    yield from taken
    yield from script.closing(bookmark)
