"""The simplest kind of source: one question, asked again and again."""

from abc import abstractmethod
from asyncio import CancelledError
from collections.abc import Iterable, Sequence
from contextlib import aclosing, suppress
from typing import Any

import orjson

from jobtop.errors import log_source_fault
from jobtop.protocol.events import SCOPES, Scope
from jobtop.protocol.framing import RawEvent
from jobtop.sources.base import Batches, Source
from jobtop.sources.polling import Poll, run_polls
from jobtop.sources.syncs import opening, synced
from jobtop.timing.threads import run_in_daemon_thread

_REFRESH_FLOOR_S = 1.0
_FIELD_DEPTH = 2
"""An event, and a list or table in it. Anything deeper is rejected."""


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


class PolledSource(Source):
    interval_s: float = 5.0
    """Between polls, unless the user says otherwise."""
    scope: Sequence[Scope] = SCOPES
    """What a poll restates. Whatever of it a poll leaves out has gone."""

    @abstractmethod
    def poll(self) -> Iterable[RawEvent]:
        """Give events for all that is live, or raise `SourceError`. It runs in a thread, and so may block."""

    async def read(self) -> Batches:
        def poll_once() -> list[RawEvent]:
            try:
                return synced(self.scope, [_make_encodable(event) for event in self.poll()])
            except (SystemExit, KeyboardInterrupt, CancelledError) as error:
                raise log_source_fault(error) from None

        async def restate() -> list[RawEvent]:
            return await run_in_daemon_thread(poll_once)

        yield opening(accepts=["refresh"], scope=self.scope)
        poll = Poll(self.scope, restate, self.options.interval_s or self.interval_s)
        async with aclosing(run_polls([poll], self.poll_requests, _REFRESH_FLOOR_S)) as batches:
            async for batch in batches:
                yield batch
