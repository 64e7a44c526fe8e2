"""The events that surround a source's data: its opening, its syncs, and the state of its link."""

import time
from collections.abc import Iterable, Sequence

from jobtop.errors import SourceError
from jobtop.protocol.events import SCOPES, Event, Scope, SourceEvent, Sync


def opening_events(
    name: str | None = None,
    *,
    accepts: Sequence[str] = (),
    scope: Sequence[Scope] = SCOPES,
    words: dict[str, str] | None = None,
) -> list[Event]:
    """Return a source's first events, which name it and begin its first sync.

    Each scope shows as loading, and an export waits, until it has synced or failed.
    """
    greeting = SourceEvent(ts=time.time(), name=name, accepts=tuple(accepts), words=words)
    return [greeting, Sync(stage="begin", scope=tuple(scope))]


def full_sync(scope: Sequence[Scope], events: Iterable[Event]) -> list[Event]:
    """Wrap `events` in a sync, which declares them to be all that is live in the scope."""
    return [Sync(stage="begin", scope=tuple(scope), ts=time.time()), *events, Sync(stage="end", scope=tuple(scope))]


def link_status(scope: Sequence[Scope], error: SourceError | None = None, *, since: float | None = None) -> SourceEvent:
    """Return the event that marks a scope as up, or with `error` as failing. Its data is stale from `since`, or now."""
    if error is None:
        return SourceEvent(ts=time.time(), scope=tuple(scope), link="up")
    return SourceEvent(ts=time.time(), scope=tuple(scope), link=error.link, reason=str(error), link_since=since)
