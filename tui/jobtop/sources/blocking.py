"""Base classes for a source that is written as blocking code and runs in a thread, as plugins are."""

import asyncio
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import aclosing, contextmanager, suppress
from typing import Any

import orjson

from jobtop.errors import log_source_fault
from jobtop.protocol.events import SCOPES, Event, Scope
from jobtop.protocol.framing import Batch, RawEvent, to_raw
from jobtop.sources.base import Batches, Source
from jobtop.sources.polling import Poll, run_polls
from jobtop.sources.syncs import full_sync, opening_events
from jobtop.timing.threads import run_in_daemon_thread

_REFRESH_FLOOR_S = 1.0
_FIELD_DEPTH = 2
"""An event, and a list or table in it. Anything deeper is rejected."""


class PolledSource(Source):
    """A source that lists all that is live, again and again. jobtop does the timing, the syncs and the link state."""

    interval_s: float = 5.0
    """Between polls, unless the user says otherwise."""
    scope: Sequence[Scope] = SCOPES
    """What a poll lists. Whatever of it a poll leaves out has gone."""

    @abstractmethod
    def poll(self) -> Iterable[Event | RawEvent]:
        """Give events for all that is live, or raise `SourceError`. It runs in a thread, and so may block."""

    async def read(self) -> Batches:
        def poll_once() -> Batch:
            with _exits_as_faults():
                events = [_as_plain_data(event) for event in self.poll()]
            begin, end = Batch.of(full_sync(self.scope, ())).items
            return Batch([begin, *events, end])

        yield Batch.of(opening_events(accepts=["refresh"], scope=self.scope))
        poll = Poll(self.scope, lambda: run_in_daemon_thread(poll_once), self.options.interval_s or self.interval_s)
        async with aclosing(run_polls([poll], self.poll_requests, _REFRESH_FLOOR_S)) as batches:
            async for batch in batches:
                yield batch


@contextmanager
def _exits_as_faults() -> Iterator[None]:
    """Make an error of what would end a source's thread without a word, since it is no `Exception`."""
    try:
        yield
    except (SystemExit, KeyboardInterrupt, asyncio.CancelledError) as error:
        raise log_source_fault(error) from None


def _as_plain_data(event: object) -> Any:
    return _make_encodable(to_raw(event) if isinstance(event, Event) else event)


def _make_encodable(value: Any, depth: int = 0) -> Any:
    """Replace what Python can hold and no export or relay could write: a file name's stray bytes, a huge integer."""
    with suppress(orjson.JSONEncodeError):
        orjson.dumps(value)
        return value
    match value:
        case str():
            return value.encode(errors="replace").decode()
        case int():
            return float(value)
        case dict() if depth < _FIELD_DEPTH:
            return {_make_encodable(key): _make_encodable(item, depth + 1) for key, item in value.items()}
        case list() | tuple() | set() if depth < _FIELD_DEPTH:
            return [_make_encodable(item, depth + 1) for item in value]
    return value
