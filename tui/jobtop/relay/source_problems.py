"""Tells a relay's viewers of the sources that are silent, unreachable or truncated, which send no event to say so."""

import time

from jobtop.model.stream import NO_DATA_YET, SILENCE_S, Stream
from jobtop.protocol.events import SourceEvent
from jobtop.session import Session, SourceReader

_NO_VALID_EVENT_YET = (
    "connected, but its messages give no valid event; jobtop map, on the host that reads it, shows why"
)


async def wait_for_first_events(session: Session) -> None:
    """Wait briefly for the first event of each source that has just connected, so that a viewer gets them all."""
    readers = [reader for reader in session.readers if reader.stream.is_live]
    await session.until(lambda: all(_is_overdue(each) for each in readers if _is_silent(each)), SILENCE_S)


def report_source_problems(session: Session) -> None:
    """Turn what only the relay knows of a source's problems into events, so that viewers show it too."""
    for reader in session.readers:
        stream, now = reader.stream, session.now()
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


def _is_silent(reader: SourceReader) -> bool:
    """Return whether a source is connected, but has sent no valid event."""
    return reader.stream.is_connected and not reader.stream.accepted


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
