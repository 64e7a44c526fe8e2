"""Incident files: a span of the history saved as a recording, which opens on the screen that it was saved from."""

from collections.abc import Iterator
from functools import partial

from jobtop.history.history import FleetHistory
from jobtop.model.cluster import Cluster
from jobtop.model.fleet import Fleet
from jobtop.model.serialize import history_event_of
from jobtop.model.snapshot import snapshot_of
from jobtop.protocol.events import Event, Recording, SourceEvent, replace
from jobtop.recording.encoder import RecordingEncoder, encode_lines
from jobtop.recording.one_job import only_job
from jobtop.timing.steps import run_steps

_END = Recording(stage="end")


def encode_incident(
    history: FleetHistory,
    start: float,
    end: float,
    bookmark: Recording = _END,
    *,
    job: str | None = None,
    max_rows: int | None = None,
) -> Iterator[bytes]:
    """Return the bytes of an incident file. `history` must not change meanwhile: pass a snapshot.

    With `job`, it holds nothing of any other, or this raises `NoSuchJob` before it returns.
    """
    read_events = partial(_events, history, start, end, bookmark, max_rows)
    return encode_lines(read_events() if job is None else only_job(read_events, job))


def encode_overview(fleet: Fleet) -> Iterator[bytes]:
    """Yield a recording of only what a chart of hours or days needs: the activity, and the counts of failures."""
    encoder = RecordingEncoder(fleet)
    for cluster in fleet.clusters.values():
        history = history_event_of(fleet, cluster, "overview", resends_changes=True)
        history = replace(history, activity_by_second=(), dropped_failures=tuple(cluster.changes.failures_by_minute()))
        yield from encode_lines(encoder.stamp(cluster, event) for event in (SourceEvent(name=cluster.name), history))


def _events(
    history: FleetHistory, start: float, end: float, bookmark: Recording, max_rows: int | None
) -> Iterator[Event]:
    position = run_steps(history.seek(start))
    encoder = RecordingEncoder(position.fleet)
    yield from encoder.opening_events(snapshot_of(position.fleet), max_rows)
    pending: list[Event] = []

    def on_event(cluster: Cluster, event: Event, seq: int | None) -> None:
        pending.extend(encoder.events_for(cluster, event, seq))

    for _ in history.replay(position, end, on_event):
        yield from pending
        pending.clear()
    yield from pending
    yield from encoder.closing_events(bookmark)
