"""Fetches the end of a container's log, which the API server gets from the node's kubelet."""

import time
from dataclasses import dataclass
from urllib.parse import quote

from jobtop.bounded_dict import put_bounded
from jobtop.errors import SourceError
from jobtop.joblogs.fetched import MAX_TEXT_BYTES, MAX_TEXTS, LogText
from jobtop.protocol.requests import ReadLog
from jobtop.sources.k8s.apiserver.client import ApiClient
from jobtop.sources.k8s.apiserver.responses import ApiError
from jobtop.sources.k8s.list_watch import FORBIDDEN_RETRY_S
from jobtop.sources.k8s.parsing.containers import ContainerLog
from jobtop.sources.k8s.parsing.pods import PodRecord
from jobtop.sources.k8s.translation.mirror import Mirror

TAIL_LINES = 2000
_RUNTIME_LINE_BYTES = 2**14
"""The runtime stores a longer line in pieces of this size, and the kubelet counts each piece as a line."""
_MAX_REFUSALS = 1000
_CONTAINER_GONE = (b"unable to retrieve container logs for ", b"failed to try resolving symlinks in path ")
"""The kubelet has sent its 200 by the time that it finds a log gone, so the error comes as the log's only text."""


@dataclass(slots=True)
class _KnownLog:
    """What earlier fetches of one log have shown."""

    tail_lines: int = TAIL_LINES
    final_text: LogText | None = None
    """That of a run that has ended, which need not be fetched again."""


class ContainerLogs:
    """Fetches the logs that the mirror lists for its pods, and no others."""

    def __init__(self, api: ApiClient, mirror: Mirror) -> None:
        self._api = api
        self._mirror = mirror
        self._known: dict[tuple[str, ContainerLog], _KnownLog] = {}
        """By the pod's uid and the log."""
        self._refused_until: dict[str, float] = {}
        """By the pod's uid, on the monotonic clock."""

    async def fetch(self, request: ReadLog) -> LogText:
        """Return the end of a log, or raise `SourceError` with the reason for the user."""
        pod = self._mirror.find_pod(request.job, request.process or "")
        if pod is None:
            raise SourceError("The pod is gone, and Kubernetes keeps no logs of a deleted pod.")
        log = next((each for each in pod.logs if each.name == request.log), None)
        if log is None:
            raise SourceError("The pod has no such log.")
        known = self._known.get((pod.uid, log)) or _KnownLog()
        put_bounded(self._known, (pod.uid, log), known, MAX_TEXTS)
        text = known.final_text or await self._fetch_end(pod, log, known)
        if not log.is_growing:
            known.final_text = text
        return text

    async def _fetch_end(self, pod: PodRecord, log: ContainerLog, known: _KnownLog) -> LogText:
        # The limit in bytes cuts off the newest lines, so fewer are asked for until they fit.
        while len(data := await self._get(pod, log, known.tail_lines)) >= MAX_TEXT_BYTES and known.tail_lines > 1:
            known.tail_lines = max(1, known.tail_lines // 4)
        if data.startswith(_CONTAINER_GONE) and b"\n" not in data:
            raise SourceError(f"Node {pod.node} no longer has this log: {data.decode(errors='replace')}")
        most_lines = data.count(b"\n") + len(data) // _RUNTIME_LINE_BYTES + (not data.endswith(b"\n"))
        return LogText(data, is_partial=most_lines >= known.tail_lines)

    async def _get(self, pod: PodRecord, log: ContainerLog, tail_lines: int) -> bytes:
        namespace = pod.owner.namespace
        refusal = f"No access to logs: it takes the right to get pods/log in the namespace {namespace}."
        if time.monotonic() < self._refused_until.get(pod.uid, 0):
            raise SourceError(refusal, "forbidden")
        path = f"/api/v1/namespaces/{quote(namespace, safe='')}/pods/{quote(pod.name, safe='')}/log"
        query: dict[str, str | int] = {
            "container": log.container,
            "previous": str(log.is_previous).lower(),
            "tailLines": tail_lines,
            "limitBytes": MAX_TEXT_BYTES,
        }
        try:
            return await self._api.get_log(path, query)
        except SourceError as error:
            if isinstance(error, ApiError) and error.link == "forbidden":
                put_bounded(self._refused_until, pod.uid, time.monotonic() + FORBIDDEN_RETRY_S, _MAX_REFUSALS)
                raise SourceError(refusal, "forbidden") from None
            raise SourceError(f"Cannot get the log from node {pod.node}: {error}") from None
