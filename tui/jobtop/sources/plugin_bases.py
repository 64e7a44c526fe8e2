"""Base classes for a source that is written as blocking code and runs in a thread, as plugins are."""

import asyncio
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import aclosing, contextmanager, suppress
from typing import Any

import orjson

from jobtop.errors import log_source_fault
from jobtop.protocol.events import SCOPES, Event, Scope
from jobtop.protocol.framing import Batch, RawEvent, to_raw
from jobtop.protocol.requests import Loaded, LoadJobs
from jobtop.sources.base import Batches, Source
from jobtop.sources.polling import Poll, run_polls
from jobtop.sources.request_handlers import handles
from jobtop.sources.sync_events import full_sync, opening_events
from jobtop.timing.threads import run_in_daemon_thread

MAX_UNREAD_EVENTS = 2000
"""Past this, a streaming source's thread waits for its events to be read."""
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
        async with aclosing(run_polls([poll], self.requests, _REFRESH_FLOOR_S)) as batches:
            async for batch in batches:
                yield batch


class StreamingSource(Source):
    """A source that reports changes as they happen. jobtop does the batching, the reconnecting and the link state."""

    __is_first_attempt = True

    @abstractmethod
    def stream(self) -> Iterable[Event | RawEvent]:
        """Connect once and yield events, or raise `SourceError`. It runs in a thread, and so may block."""

    async def read(self) -> Batches:
        # Only an event shows that `stream` has connected, so a retry keeps the last failure's reason until then. The
        # first attempt counts as connected, or an export would wait for ever for a source that has nothing to report.
        if self.__is_first_attempt:
            self.__is_first_attempt = False
            yield Batch()
        thread = _StreamThread(self.stream)
        adder = asyncio.create_task(self.__pass_additions_to(thread))
        try:
            position = 1
            while events := await thread.next_events():
                yield Batch(events, "event", range(position, position + len(events)))
                position += len(events)
        finally:
            adder.cancel()
            thread.stop()

    async def __pass_additions_to(self, thread: "_StreamThread") -> None:
        while True:
            while (addition := await self.requests.next_addition()) is not None:
                thread.add(addition.items)
            await self.requests.until_changed()


class JobHistory(Source):
    """A mixin for a source that keeps records of finished jobs. With it, `--since` and `--job` find those."""

    @abstractmethod
    def finished_jobs(self, since: float | None, user: str | None, ids: Sequence[str]) -> Iterable[Event | RawEvent]:
        """Give events for the jobs with these ids, or else for those that ended since then. It runs in a thread."""

    @handles(LoadJobs)
    async def __load_jobs(self, request: LoadJobs) -> Loaded:
        def read() -> list[object]:
            if request.since is None and not request.jobs:
                return []
            with _exits_as_faults():
                events = self.finished_jobs(request.since, request.user, request.jobs)
                return [_as_plain_data(event) for event in events]

        async def give_events() -> list[object]:
            return events

        events = await run_in_daemon_thread(read)
        return Loaded(loaded_at=await self.requests.add_to_stream(give_events))


class _StreamThread:
    """Runs a blocking iterator of events in a thread, and hands what it has yielded to the event loop."""

    def __init__(self, stream: Callable[[], Iterable[Event | RawEvent]]) -> None:
        self._stream = stream
        self._loop = asyncio.get_running_loop()
        self._unread: list[object] = []
        self._is_stopped = False
        self._has_room = threading.Condition()
        """Its lock guards `_unread` and `_is_stopped`."""
        self._has_changed = asyncio.Event()
        self._outcome = asyncio.create_task(run_in_daemon_thread(self._run))
        self._outcome.add_done_callback(self._on_end)

    async def next_events(self) -> list[object]:
        """Wait for events, and return all that are unread. After the last, return none or raise the stream's error."""
        while True:
            self._has_changed.clear()
            with self._has_room:
                events, self._unread = self._unread, []
                self._has_room.notify()
            if events:
                return events
            if self._outcome.done():
                self._outcome.result()
                return []
            await self._has_changed.wait()

    def add(self, events: Iterable[object]) -> None:
        """Put events among those that the iterator yields."""
        with self._has_room:
            self._unread += events
        self._has_changed.set()

    def stop(self) -> None:
        """End the thread at its next event. Python cannot interrupt it sooner."""
        with self._has_room:
            self._is_stopped = True
            self._has_room.notify()
        self._outcome.cancel()

    def _on_end(self, outcome: asyncio.Task[None]) -> None:
        if not outcome.cancelled():
            # Or asyncio would log the error of a stream whose reader stops before its last events.
            outcome.exception()
        self._has_changed.set()

    def _run(self) -> None:
        with _exits_as_faults():
            for event in self._stream():
                plain = _as_plain_data(event)
                with self._has_room:
                    self._has_room.wait_for(lambda: self._is_stopped or len(self._unread) < MAX_UNREAD_EVENTS)
                    if self._is_stopped:
                        return
                    self._unread.append(plain)
                    if len(self._unread) == 1:
                        self._loop.call_soon_threadsafe(self._has_changed.set)


@contextmanager
def _exits_as_faults() -> Iterator[None]:
    """Convert the exceptions that cannot pass from a source's thread to the event loop, which would wait for ever."""
    try:
        yield
    except (SystemExit, KeyboardInterrupt, asyncio.CancelledError, StopIteration) as error:
        raise log_source_fault(error) from None


def _as_plain_data(event: object) -> Any:
    """Return a copy of an event that JSON can hold. The source may change its own dict, and yield it again."""
    return _copy_event(_make_encodable(to_raw(event) if isinstance(event, Event) else event))


def _copy_event(event: object) -> object:
    """Copy an event, and the lists and tables in it."""
    if not isinstance(event, dict):
        return event
    return {field: value.copy() if isinstance(value, (list, dict, set)) else value for field, value in event.items()}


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
