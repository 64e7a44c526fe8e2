"""`k8s` and `k8s:CONTEXT/NAMESPACE`: a list and then a watch of each resource, feeding one mirror."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import aclosing, suppress
from functools import partial
from itertools import islice

from jobtop.errors import SourceError
from jobtop.joblogs.fetched import FetchedLogs, LogText
from jobtop.net.batching_connection import READ_S
from jobtop.protocol.events import Event, SourceEvent
from jobtop.protocol.framing import BATCH_EVENTS, Batch
from jobtop.protocol.requests import LogPage, ReadLog, RequestError, Watch, name_of
from jobtop.sources.base import Batches, Source, SourceOptions
from jobtop.sources.k8s.apiserver.client import ApiClient
from jobtop.sources.k8s.apiserver.responses import ApiError
from jobtop.sources.k8s.auth.kubeconfig import Target
from jobtop.sources.k8s.auth.login import Login
from jobtop.sources.k8s.container_logs import ContainerLogs
from jobtop.sources.k8s.controller_checks import ControllerChecker
from jobtop.sources.k8s.list_watch import ListWatcher, ResourceQuery
from jobtop.sources.k8s.namespace_check import NamespaceCheck, address_of
from jobtop.sources.k8s.parsing.metrics import UsageByPod, parse_pod_metrics
from jobtop.sources.k8s.translation.mirror import Mirror
from jobtop.sources.k8s.translation.watched_names import namespace_in
from jobtop.sources.merge import merge_batches
from jobtop.sources.poll_requests import PollRequests
from jobtop.sources.polling import Poll, run_polls
from jobtop.sources.request_handlers import handles
from jobtop.sources.sync_events import opening_events
from jobtop.timing.pacing import Pacer

COALESCE_S = 0.1
"""The least time between two batches, in which changes to one object become one event."""
RECHECK_S = 5
"""The longest time between checks of the mirror: a new node becomes lost by age alone, with no watch event."""
USAGE_INTERVAL_S = 15.0
"""As often as metrics-server measures."""
FIRST_ROWS_WAIT_S = 2
"""How long the first rows wait for the pods' usage and for the warnings."""
FIRST_REASONS_WAIT_S = 10
"""How long the end of the first sync, and so an export, waits for the warnings."""
MAX_WARNINGS = 50_000
WARNING_SELECTOR = "type=Warning,reason!=BackOff,reason!=DNSConfigForming,reason!=PolicyViolation"
"""The Events to watch. Those left out can come from every pod, and add nothing to its own status."""
DRA_INTERVAL_S = 600
DRA_VERSIONS = ("v1", "v1beta1")
WORDS = {"queue": "namespace", "process": "pod"}


class KubernetesSource(Source):
    """Reads the nodes, Jobs, pods and warnings of one cluster, in one namespace or in all."""

    has_login = True

    def __init__(self, address: str, options: SourceOptions) -> None:
        super().__init__(address, options)
        self._login = Login(self.address.partition(":")[2])
        self._logs = FetchedLogs(self._fetch_log)
        self._container_logs: ContainerLogs | None = None
        self._updater: _MirrorUpdater | None = None
        """Both are None while there is no connection."""

    def check(self) -> None:
        self._login.log_in_interactively()

    async def read(self) -> Batches:
        target = (await self._login.get_access()).target
        async with aclosing(ApiClient(self._login, self.options.ca_file)) as api:
            namespace, namespace_error = await _find_readable_namespace(api, target)
            mirror = Mirror(namespace_error, partial(_other_namespace_advice, target.context, namespace))
            updater = _MirrorUpdater(api, mirror, target.context, namespace)
            # No poll names a scope. The mirror reports the links, since each scope depends on several resources.
            usage = Poll((), updater.read_metrics, self.options.interval_s or USAGE_INTERVAL_S)
            dra = Poll((), updater.detect_dra, DRA_INTERVAL_S)
            tasks = [
                *updater.list_watchers(),
                *updater.warning_readers(),
                run_polls([dra], PollRequests(), floor_s=0),
                run_polls([usage], self.requests, floor_s=0),
                updater.emit_changes(),
            ]
            yield Batch.of(opening_events(f"{target.context or 'in-cluster'}/{namespace}", accepts=[name_of(Watch)]))
            description = SourceEvent(
                leads_with="allocation",
                opens_on="changes",
                words=WORDS,
                only_queue=None if namespace == "*" else namespace,
                system="kubernetes",
                context=target.context,
            )
            yield Batch.of([description])
            self._container_logs, self._updater = ContainerLogs(api, mirror), updater
            updater.watch(self.requests.watched_jobs)
            try:
                async with aclosing(merge_batches(*tasks)) as batches:
                    async for batch in batches:
                        yield batch
            finally:
                self._container_logs = self._updater = None

    @handles(Watch)
    def watch(self, request: Watch) -> None:
        """Look for the jobs that viewers name, also by a pod or as KIND/NAME."""
        self.requests.watch(request.jobs)
        if self._updater is not None:
            self._updater.watch(self.requests.watched_jobs)

    @handles(ReadLog)
    async def read_log(self, request: ReadLog) -> LogPage:
        """Return a page of a container's log."""
        return await self._logs.read_log(request)

    async def _fetch_log(self, request: ReadLog) -> LogText:
        if self._container_logs is None:
            raise RequestError("unavailable", "there is no connection to the API server")
        return await self._container_logs.fetch(request)


async def _find_readable_namespace(api: ApiClient, target: Target) -> tuple[str, SourceError | None]:
    """Return the namespace to show, and an error if that is less than the user asked for."""
    try:
        if target.namespace == "*":
            await api.get_page("/api/v1/pods", {"limit": 1})
    except ApiError as error:
        if error.link != "forbidden":
            raise
        return target.own_namespace, SourceError(f"namespaces other than {target.own_namespace}", "forbidden")
    return target.namespace, None


def _other_namespace_advice(context: str | None, namespace: str, name: str) -> str | None:
    """Say where to look for a job that is named in a namespace other than the one that is read."""
    other = namespace_in(name)
    if other is None or namespace in ("*", other):
        return None
    return f"only the namespace {namespace} is watched; for {name} use {address_of(context, other)}"


class _MirrorUpdater:
    """The concurrent tasks that update one mirror and emit its events."""

    def __init__(self, api: ApiClient, mirror: Mirror, context: str | None, namespace: str) -> None:
        self._api = api
        self._mirror = mirror
        self._namespace = namespace
        self._namespace_path = "" if namespace == "*" else f"/namespaces/{namespace}"
        self._mirror_changed = asyncio.Event()
        self._pacer = Pacer()
        self._namespace_check = NamespaceCheck(api, context, namespace)
        self._watched: tuple[str, ...] = ()
        if namespace == "*":
            mirror.apply_list("other_pods", {})

    def watch(self, names: tuple[str, ...]) -> None:
        """Have the next batch give these names to the jobs that they stand for."""
        self._watched = names
        self._mirror_changed.set()

    def list_watchers(self) -> Iterator[Batches]:
        for resource in self._resources():
            yield ListWatcher(self._api, resource, self._mirror, self._mirror_changed.set, self._pacer).run()

    def warning_readers(self) -> Iterator[Batches]:
        checker = ControllerChecker(self._api, self._mirror, self._mirror_changed.set)

        def on_change() -> None:
            checker.wake()
            self._mirror_changed.set()

        path = f"/api/v1{self._namespace_path}/events"
        resource = ResourceQuery("warnings", path, {"fieldSelector": WARNING_SELECTOR}, MAX_WARNINGS)
        yield ListWatcher(self._api, resource, self._mirror, on_change, self._pacer).run()
        yield checker.run()

    def _resources(self) -> Iterator[ResourceQuery]:
        yield ResourceQuery("pods", f"/api/v1{self._namespace_path}/pods", {})
        yield ResourceQuery("jobs", f"/apis/batch/v1{self._namespace_path}/jobs", {})
        yield ResourceQuery("nodes", "/api/v1/nodes", {})
        if self._namespace_path:
            selector = (
                f"metadata.namespace!={self._namespace},spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"
            )
            yield ResourceQuery("other_pods", "/api/v1/pods", {"fieldSelector": selector})

    async def emit_changes(self) -> Batches:
        """Yield the mirror's events as it changes, for ever."""
        began = time.monotonic()
        while True:
            was_down = self._mirror.is_any_down
            with suppress(TimeoutError):
                async with asyncio.timeout(COALESCE_S if self._mirror.awaits_details else RECHECK_S):
                    await self._mirror_changed.wait()
            # The rest of what a watch has just read belongs in the same batch, but one that was down may not last.
            if not was_down:
                await asyncio.sleep(READ_S)
            self._mirror_changed.clear()
            if time.monotonic() - began >= FIRST_ROWS_WAIT_S:
                self._mirror.awaits_details = False
            if time.monotonic() - began >= FIRST_REASONS_WAIT_S:
                self._mirror.awaits_reasons = False
            await self._namespace_check.update(is_empty=self._mirror.has_listed_nothing)
            self._mirror.missing_namespace = self._namespace_check.error
            self._mirror.apply_watched(self._watched)
            events = self._mirror.pop_events(time.time())
            while batch := list(islice(events, BATCH_EVENTS)):
                yield Batch.of(batch)
            if self._mirror.has_read("pods"):
                await asyncio.sleep(COALESCE_S)

    async def detect_dra(self) -> list[Event]:
        """Find out whether drivers offer devices through DRA, which are in no node's allocatable resources."""
        for version in DRA_VERSIONS:
            with suppress(ApiError):
                page = await self._api.get_page(f"/apis/resource.k8s.io/{version}/resourceslices", {"limit": 1})
                self._mirror.has_dra_devices = bool(page["items"])
                self._mirror_changed.set()
                break
        return []

    async def read_metrics(self) -> list[Event]:
        """Put the pods' usage in the mirror. If metrics-server is missing or fails, only the usage is unknown."""
        usages: UsageByPod = {}
        failure = None
        path = f"/apis/metrics.k8s.io/v1beta1{self._namespace_path}/pods"
        try:
            async with aclosing(self._api.list_pages(path, {})) as pages:
                async for page in pages:
                    for item in page.items:
                        with suppress(ValueError):
                            usages |= parse_pod_metrics(item)
                        await self._pacer.maybe_yield()
        except SourceError as error:
            failure = error
            raise
        finally:
            self._mirror.apply_usage(usages, failure)
            self._mirror_changed.set()
        return []
