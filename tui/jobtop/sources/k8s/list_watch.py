"""Keeps one resource of the mirror current: a list, then one watch after another."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import aclosing, contextmanager
from typing import NamedTuple

from jobtop.errors import SourceError
from jobtop.protocol.framing import Batch, Unreadable
from jobtop.sources.base import Batches
from jobtop.sources.k8s.apiserver import client
from jobtop.sources.k8s.apiserver.responses import ApiError
from jobtop.sources.k8s.translation.mirror import PARSERS, Mirror, ObjectRecord, ResourceKind
from jobtop.timing.backoff import Backoff
from jobtop.timing.pacing import Pacer
from jobtop.timing.throttle import Throttle

FORBIDDEN_RETRY_S = 30
TOO_MANY_RETRY_S = 600
STALE_AFTER_S = 12
"""How long a new list or watch may take before the data counts as stale."""
MAX_BROKEN_WATCHES = 8
"""After so many that open and then fail at one version, a new list skips whatever breaks them."""
_LIST_THROTTLE = Throttle(3, longest_s=120)
"""Lists are costly for the server, so they take at most a quarter of the time."""


class ResourceQuery(NamedTuple):
    """What to list and watch, and which of the mirror's tables it fills."""

    kind: ResourceKind
    path: str
    query: dict[str, str]
    limit: int = client.MAX_OBJECTS


class ListWatcher:
    """Lists one resource into the mirror and then watches it, retrying after each failure.

    It calls `on_change` whenever the mirror may have new events.
    """

    def __init__(
        self,
        api: client.ApiClient,
        resource: ResourceQuery,
        mirror: Mirror,
        on_change: Callable[[], None],
        pacer: Pacer,
    ) -> None:
        self._api = api
        self._resource = resource
        self._mirror = mirror
        self._on_change = on_change
        self._pacer = pacer
        self._version: str | None = None
        """The resource version that the next watch starts from, or None if a list is needed."""
        self._backoff = Backoff()
        """Only a working watch resets it. If a list did, lists would follow each other with no backoff."""
        self._broken_watches = 0
        self._next_list_at = 0.0
        self._is_current = False

    async def run(self) -> Batches:
        """List and watch for ever. The only batches are of objects that could not be parsed."""
        while True:
            try:
                if self._version is None:
                    with self._mark_stale_if_slow():
                        rejected = await self._list()
                    yield Batch(rejected, "list")
                async with aclosing(self._watch()) as batches:
                    async for batch in batches:
                        yield batch
            except SourceError as error:
                await asyncio.sleep(self._handle_failure(error))

    async def _list(self) -> list[Unreadable]:
        """Replace the mirror's table with a new list. Return the objects that could not be parsed."""
        await asyncio.sleep(max(0, self._next_list_at - time.monotonic()))
        kind, path, query, limit = self._resource
        records, rejected, began = {}, [], time.monotonic()
        async with aclosing(self._api.list_pages(path, query, limit)) as pages:
            async for page in pages:
                for item in page.items:
                    if isinstance(record := _parse_record(kind, item), Unreadable):
                        rejected.append(record)
                    else:
                        records[record.uid] = record
                    await self._pacer.maybe_yield()
        now = time.monotonic()
        self._next_list_at = now + _LIST_THROTTLE.rest_s(now - began)
        self._version, self._broken_watches, self._is_current = page.version, 0, True
        self._mirror.apply_list(kind, records)
        self._on_change()
        return rejected

    async def _watch(self) -> Batches:
        """Apply one watch's changes to the mirror, until it ends."""
        kind, path, query, limit = self._resource
        with self._mark_stale_if_slow():
            watch = await self._api.open_watch(path, query, self._version or "")
        self._broken_watches += 1
        healthy_timer = asyncio.get_running_loop().call_later(client.HEALTHY_WATCH_S, self._mark_working)
        try:
            async with aclosing(self._api.read_watch(watch)) as changes:
                async for change in changes:
                    self._version = change.version
                    self._mark_working()
                    if change.type == "BOOKMARK":
                        continue
                    if isinstance(record := _parse_record(kind, change.object), Unreadable):
                        yield Batch([record], "watch")
                        continue
                    self._mirror.apply_change(kind, record, is_deleted=change.type == "DELETED")
                    self._on_change()
                    if self._mirror.count(kind) > limit:
                        self._version = None
                        return
                    await self._pacer.maybe_yield()
        finally:
            healthy_timer.cancel()
        self._mark_working()

    def _mark_working(self) -> None:
        self._backoff.reset()
        self._broken_watches = 0
        if not self._is_current:
            self._is_current = True
            self._mirror.mark_recovered(self._resource.kind)
            self._on_change()

    def _mark_stale(self, error: SourceError) -> None:
        self._is_current = False
        self._mirror.mark_failed(self._resource.kind, error)
        self._on_change()

    def _handle_failure(self, error: SourceError) -> float:
        """Record a failure, and return how long to wait."""
        delay_s = self._backoff.next_delay_s()
        is_version_expired = isinstance(error, ApiError) and error.needs_new_list
        # A user who may list but not watch still gets a list now and then.
        if is_version_expired or error.link == "forbidden" or self._broken_watches >= MAX_BROKEN_WATCHES:
            self._version = None
        # A server forgets old versions as a matter of course, and a prompt list makes up for that.
        if not is_version_expired or self._backoff.failures > 2:
            self._mark_stale(error)
        if error.link == "forbidden":
            return FORBIDDEN_RETRY_S
        if isinstance(error, client.TooManyObjects):
            return TOO_MANY_RETRY_S
        retry_after_s = error.retry_after_s if isinstance(error, ApiError) else None
        return max(delay_s, retry_after_s or 0)

    @contextmanager
    def _mark_stale_if_slow(self) -> Iterator[None]:
        def mark() -> None:
            if self._is_current:
                self._mark_stale(SourceError("the server is busy or slow; waiting for its answer"))

        timer = asyncio.get_running_loop().call_later(STALE_AFTER_S, mark)
        try:
            yield
        finally:
            timer.cancel()


def _parse_record(kind: ResourceKind, item: object) -> ObjectRecord | Unreadable:
    try:
        return PARSERS[kind](item)
    except ValueError as error:
        return Unreadable(f"{kind}: {error}")
