"""`k8s` and `k8s:CONTEXT/NAMESPACE`: a list and then a watch of each resource, feeding one mirror."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import aclosing, suppress
from functools import partial
from itertools import islice
from typing import NamedTuple

from jobtop.model.framing import BATCH_EVENTS, Batch, RawEvent, Unreadable
from jobtop.pacing import Pacer
from jobtop.sources.base import Source, SourceError, SourceOptions
from jobtop.sources.k8s.api import MAX_OBJECTS, Api, Refused, TooMany
from jobtop.sources.k8s.kubeconfig import Access
from jobtop.sources.k8s.login import Login
from jobtop.sources.k8s.mirror import READERS, Mirror, Part, Record
from jobtop.sources.k8s.usage import Usages, read_usage
from jobtop.sources.parts import Batches, kept_alive, opening, together
from jobtop.sources.polling import Poll, polled

GATHER_S = 0.1
"""The least time between two batches, in which changes to one object become one event."""
LOOK_AGAIN_S = 5
"""A new node turns from late to lost with no word from the server."""
FORBIDDEN_RETRY_S = 30
TOO_MANY_RETRY_S = 600
USAGE_INTERVAL_S = 15.0
"""As often as metrics-server measures."""
FIRST_USAGE_WAIT_S = 2


class _Resource(NamedTuple):
    part: Part
    path: str
    query: dict[str, str]


class KubernetesSource(Source):
    def __init__(self, address: str, options: SourceOptions) -> None:
        super().__init__(address, options)
        self._login = Login(self.address.partition(":")[2])

    def check(self) -> None:
        self._login.with_terminal()

    async def read(self) -> Batches:
        access = await self._login.access()
        async with aclosing(Api(self._login, self.options.ca_file)) as api:
            namespace, unseen = await _widest_view(api, access)
            reader = _Reader(api, Mirror(unseen), namespace)
            usage = Poll((), reader.measure, self.options.interval_s or USAGE_INTERVAL_S)
            # These name no scope. The mirror tells of the links, since each scope rests on several resources.
            watches = [kept_alive((), partial(reader.follow, resource)) for resource in reader.resources()]
            yield opening(f"{access.context or 'in-cluster'}/{namespace}")
            yield Batch([{"type": "source", "leads_with": "allocation"}])
            async with aclosing(together(*watches, polled([usage], self.requests, 0), reader.news())) as batches:
                async for batch in batches:
                    yield batch


async def _widest_view(api: Api, access: Access) -> tuple[str, SourceError | None]:
    """Return the namespace to show, and why it is less than was asked for."""
    try:
        if access.namespace == "*":
            await api.get("/api/v1/pods", {"limit": 1})
    except Refused as refusal:
        if refusal.link != "forbidden":
            raise
        return access.own_namespace, SourceError(f"namespaces other than {access.own_namespace}", "forbidden")
    return access.namespace, None


class _Reader:
    def __init__(self, api: Api, mirror: Mirror, namespace: str) -> None:
        self._api = api
        self._mirror = mirror
        self._namespace = namespace
        self._within = "" if namespace == "*" else f"/namespaces/{namespace}"
        self._has_news = asyncio.Event()
        self._pacer = Pacer()
        if namespace == "*":
            mirror.replace("other_pods", {})

    def resources(self) -> Iterator[_Resource]:
        yield _Resource("pods", f"/api/v1{self._within}/pods", {})
        yield _Resource("jobs", f"/apis/batch/v1{self._within}/jobs", {})
        yield _Resource("nodes", "/api/v1/nodes", {})
        if self._within:
            terms = (
                f"metadata.namespace!={self._namespace},spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"
            )
            yield _Resource("other_pods", "/api/v1/pods", {"fieldSelector": terms})

    async def news(self) -> Batches:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(LOOK_AGAIN_S):
                    await self._has_news.wait()
            self._has_news.clear()
            events = self._mirror.news(time.time())
            while batch := list(islice(events, BATCH_EVENTS)):
                yield Batch(batch)
            await asyncio.sleep(GATHER_S)

    async def follow(self, resource: _Resource) -> Batches:
        """List, then watch until a new list is needed. The only batches are of objects that could not be read."""
        part, mirror = resource.part, self._mirror
        try:
            records, rejected, version = await self._list(resource)
            mirror.replace(part, records)
            self._has_news.set()
            del records
            yield Batch(rejected, "list")
            async with aclosing(self._api.changes(resource.path, resource.query, version)) as changes:
                async for change in changes:
                    if isinstance(record := _read(part, change["object"]), Unreadable):
                        yield Batch([record], "watch")
                        continue
                    mirror.change(part, record, is_deleted=change["type"] == "DELETED")
                    self._has_news.set()
                    if mirror.count(part) > MAX_OBJECTS:
                        return
                    await self._pacer.breathe()
        except SourceError as error:
            # A list that took too long to page through has only to start again.
            if not (isinstance(error, Refused) and error.code == 410):
                mirror.fail(part, error)
                self._has_news.set()
            if error.link == "forbidden":
                await asyncio.sleep(FORBIDDEN_RETRY_S)
            elif isinstance(error, TooMany):
                await asyncio.sleep(TOO_MANY_RETRY_S)

    async def measure(self) -> list[RawEvent]:
        """Where there is no metrics-server, or it fails, use is unknown and all else goes on."""
        usages: Usages = {}
        patience = asyncio.get_running_loop().call_later(FIRST_USAGE_WAIT_S, self._go_on_unmeasured)
        try:
            async with aclosing(self._api.pages(f"/apis/metrics.k8s.io/v1beta1{self._within}/pods", {})) as pages:
                async for page in pages:
                    for item in page.items:
                        with suppress(ValueError):
                            usages |= read_usage(item)
                        await self._pacer.breathe()
        finally:
            patience.cancel()
            self._mirror.measure(usages)
            self._has_news.set()
        return []

    def _go_on_unmeasured(self) -> None:
        self._mirror.awaits_usage = False
        self._has_news.set()

    async def _list(self, resource: _Resource) -> tuple[dict[str, Record], list[Unreadable], str]:
        records, rejected = {}, []
        async with aclosing(self._api.pages(resource.path, resource.query)) as pages:
            async for page in pages:
                for item in page.items:
                    if isinstance(record := _read(resource.part, item), Unreadable):
                        rejected.append(record)
                    else:
                        records[record.uid] = record
                    await self._pacer.breathe()
        return records, rejected, page.version


def _read(part: Part, item: object) -> Record | Unreadable:
    try:
        return READERS[part](item)
    except ValueError as error:
        return Unreadable(f"{part}: {error}")
