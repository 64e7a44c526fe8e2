"""For a source made of parts that sync and fail each on its own."""

import time
from collections.abc import Iterable, Sequence

from jobtop.errors import SourceError
from jobtop.protocol.events import SCOPES, Scope
from jobtop.protocol.framing import Batch, RawEvent


def opening(name: str | None = None, accepts: Sequence[str] = (), scope: Sequence[Scope] = SCOPES) -> Batch:
    """Introduce a source. Its parts show as loading, and an export waits, until each has synced or failed."""
    return Batch(
        [
            {"type": "source", "ts": time.time(), "name": name, "accepts": list(accepts)},
            {"type": "sync", "stage": "begin", "scope": list(scope)},
        ]
    )


def synced(scope: Sequence[Scope], events: Iterable[RawEvent]) -> list[RawEvent]:
    """Make `events` a restatement of all that is live in a scope."""
    sync: RawEvent = {"type": "sync", "scope": list(scope)}
    return [{**sync, "stage": "begin", "ts": time.time()}, *events, {**sync, "stage": "end"}]


def link_event(scope: Sequence[Scope], error: SourceError | None = None) -> RawEvent:
    state = {"link": "up"} if error is None else {"link": error.link, "reason": str(error)}
    return {"type": "source", "ts": time.time(), "scope": list(scope), **state}
