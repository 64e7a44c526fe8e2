"""A stand-in for the kubelet's `/containerLogs`, on loopback, which the real API server calls.

Its answers follow Kubernetes' source: `getContainerLogs` in pkg/kubelet/server/server.go, `validateContainerLogStatus`
and `GetKubeletContainerLogs` in pkg/kubelet/kubelet_pods.go, and `ReadLogs` in cri-client's pkg/logs/logs.go.
"""

import re

from tests.sources.k8s.gateways import Gateway, server_tls
from tests.sources.k8s.manifests import node

_STORED_LINE = re.compile(rb"[^\n]{0,16384}\n|[^\n]{1,16384}")
"""containerd stores a longer line in pieces, and the kubelet counts those."""


class Kubelet(Gateway):
    """Serves `logs`, which has the text of each run by its pod's name, its container's, and its number from 0."""

    def __init__(self, plane):
        super().__init__(tls=server_tls(plane.ca.issue_cert("127.0.0.1")))
        self._plane, self.logs, self.intercept = plane, {}, self._container_logs

    def node(self, name, **details):
        """Return a node whose kubelet this is."""
        manifest = node(name, **details)
        manifest["status"]["addresses"] = [{"type": "InternalIP", "address": "127.0.0.1"}]
        manifest["status"]["daemonEndpoints"] = {"kubeletEndpoint": {"Port": self.port}}
        return manifest

    def _container_logs(self, request):
        namespace, pod, container = request.path.removeprefix("/containerLogs/").split("/")
        status = self._plane.ask("GET", f"/api/v1/namespaces/{namespace}/pods/{pod}")["status"]
        statuses = [*status.get("containerStatuses", ()), *status.get("initContainerStatuses", ())]
        [own] = [each for each in statuses if each["name"] == container]
        has_last_run, is_waiting, run = "terminated" in own["lastState"], "waiting" in own["state"], own["restartCount"]
        if request.query.get("previous") == "true":
            if not has_last_run:
                return 400, {}, f'previous terminated container "{container}" in pod "{pod}" not found'.encode()
            run -= not is_waiting
        elif is_waiting and not has_last_run:
            reason = own["state"]["waiting"]["reason"]
            return 400, {}, f'container "{container}" in pod "{pod}" is waiting to start: {reason}'.encode()
        if (text := self.logs.get((pod, container, run))) is None:
            # It has written zero bytes before it asks the runtime, and with them the status.
            return 200, {}, b"unable to retrieve container logs for containerd://5f1c"
        lines = _STORED_LINE.findall(text)[-int(request.query.get("tailLines", 0)) :]
        return 200, {}, b"".join(lines)[: int(request.query.get("limitBytes", len(text)))]
