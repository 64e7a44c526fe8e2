"""A stretch of the history as a recording, which opens on the screen that it was saved from."""

import zlib
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from jobtop.model.checkpoint import checkpoint
from jobtop.model.cluster import Cluster
from jobtop.model.events import Event, Exchange, Recording
from jobtop.model.slow import SlowRules
from jobtop.past.history import History
from jobtop.recording.parts import is_gzipped
from jobtop.recording.script import Script, as_lines
from jobtop.views.listing import finish

_GZIP_WBITS = 31


def incident_pieces(history: History, start: float, bookmark: Recording, path: Path) -> Iterator[bytes]:
    """Yield the file, from `start` to the end of a snapshot of the history."""
    lines = as_lines(_with_own_thresholds(_events(history, start, bookmark), history.live.slow_rules))
    if is_gzipped(path):
        compressor = zlib.compressobj(wbits=_GZIP_WBITS)
        yield from map(compressor.compress, lines)
        yield compressor.flush()
    else:
        yield from lines


def _events(history: History, start: float, bookmark: Recording) -> Iterator[Event]:
    position = finish(history.seek(start))
    script = Script(position.fleet)
    yield from script.opening(checkpoint(position.fleet))
    taken: list[Event] = []

    def take(cluster: Cluster, event: Event, seq: int | None) -> None:
        taken.extend(script.taken(cluster, event, seq))

    for _ in history.play_to_end(position, take):
        yield from taken
        taken.clear()
    yield from taken
    yield from script.closing(bookmark)


def _with_own_thresholds(events: Iterator[Event], rules: SlowRules) -> Iterator[Event]:
    """Write the user's slow rules into the events, so that a colleague sees the same rows as slow."""
    open_names: dict[tuple[str | None, str | None], str | None] = {}
    for event in events:
        if isinstance(event, Exchange):
            name = open_names.pop((event.source, event.id), event.name)
            if event.life == "start":
                name = open_names[event.source, event.id] = event.name
            if (threshold_s := rules.users_threshold(name)) is not None:
                event = replace(event, slow_after_s=threshold_s)
        yield event
