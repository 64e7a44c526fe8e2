"""`k8s` and `k8s:CONTEXT/NAMESPACE`: a list and then a watch of each resource, feeding one mirror."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import aclosing, suppress
from itertools import islice

from jobtop.model.framing import BATCH_EVENTS, Batch, RawEvent
from jobtop.pacing import Pacer
from jobtop.sources.base import Source, SourceError, SourceOptions
from jobtop.sources.k8s.answers import Refused
from jobtop.sources.k8s.api import Api
from jobtop.sources.k8s.follower import Follower, Resource
from jobtop.sources.k8s.kubeconfig import Target
from jobtop.sources.k8s.login import Login
from jobtop.sources.k8s.mirror import Mirror
from jobtop.sources.k8s.usage import Usages, read_usage
from jobtop.sources.parts import Batches, opening, together
from jobtop.sources.polling import Poll, polled
from jobtop.sources.requests import Requests

GATHER_S = 0.1
"""The least time between two batches, in which changes to one object become one event."""
LOOK_AGAIN_S = 5
"""A new node turns from late to lost with no word from the server."""
USAGE_INTERVAL_S = 15.0
"""As often as metrics-server measures."""
FIRST_USAGE_WAIT_S = 2
DRA_INTERVAL_S = 600
DRA_VERSIONS = ("v1", "v1beta1")


class KubernetesSource(Source):
    def __init__(self, address: str, options: SourceOptions) -> None:
        super().__init__(address, options)
        self._login = Login(self.address.partition(":")[2])

    def check(self) -> None:
        self._login.with_terminal()

    async def read(self) -> Batches:
        target = (await self._login.access()).target
        async with aclosing(Api(self._login, self.options.ca_file)) as api:
            namespace, unseen = await _widest_view(api, target)
            reader = _Reader(api, Mirror(unseen), namespace)
            # No part names a scope. The mirror tells of the links, since each scope rests on several resources.
            usage = Poll((), reader.measure, self.options.interval_s or USAGE_INTERVAL_S)
            dra = Poll((), reader.look_for_dra, DRA_INTERVAL_S)
            parts = [
                *reader.followers(),
                polled([dra], Requests(), 0),
                polled([usage], self.requests, 0),
                reader.news(),
            ]
            yield opening(f"{target.context or 'in-cluster'}/{namespace}")
            yield Batch([{"type": "source", "leads_with": "allocation"}])
            async with aclosing(together(*parts)) as batches:
                async for batch in batches:
                    yield batch


async def _widest_view(api: Api, target: Target) -> tuple[str, SourceError | None]:
    """Return the namespace to show, and why it is less than was asked for."""
    try:
        if target.namespace == "*":
            await api.get("/api/v1/pods", {"limit": 1})
    except Refused as refusal:
        if refusal.link != "forbidden":
            raise
        return target.own_namespace, SourceError(f"namespaces other than {target.own_namespace}", "forbidden")
    return target.namespace, None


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

    def followers(self) -> Iterator[Batches]:
        for resource in self._resources():
            yield Follower(self._api, resource, self._mirror, self._has_news.set, self._pacer).run()

    def _resources(self) -> Iterator[Resource]:
        yield Resource("pods", f"/api/v1{self._within}/pods", {})
        yield Resource("jobs", f"/apis/batch/v1{self._within}/jobs", {})
        yield Resource("nodes", "/api/v1/nodes", {})
        if self._within:
            terms = (
                f"metadata.namespace!={self._namespace},spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"
            )
            yield Resource("other_pods", "/api/v1/pods", {"fieldSelector": terms})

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

    async def look_for_dra(self) -> list[RawEvent]:
        """Find out whether drivers offer devices through DRA, which are in no node's allocatable resources."""
        for version in DRA_VERSIONS:
            with suppress(Refused):
                page = await self._api.get(f"/apis/resource.k8s.io/{version}/resourceslices", {"limit": 1})
                self._mirror.has_dra_devices = bool(page["items"])
                self._has_news.set()
                break
        return []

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
