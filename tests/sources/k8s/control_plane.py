"""A real control plane on loopback. It has no kubelet, so the tests report on nodes and pods themselves."""

import os
import secrets
import shutil
import ssl
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import orjson
import trustme

from tests.servers import installed, reserved_port
from tests.sources.k8s.manifests import warning

PROGRAMS = Path(__file__).parents[3] / ".venv" / "kubernetes" / "bin"
START_PATIENCE_S = 100
USERS = ("admin", "viewer", "auditor")


def program(name):
    """Find what `.ci/install-kubernetes` installed, or else look on PATH."""
    return shutil.which(name, path=PROGRAMS) or installed(name)


def write_kubeconfig(path, server, user, namespace="default", context="test", **cluster):
    """Write a kubeconfig with one context, and return its path."""
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": context,
        "clusters": [{"name": context, "cluster": {"server": server, **cluster}}],
        "users": [{"name": context, "user": user}],
        "contexts": [{"name": context, "context": {"cluster": context, "user": context, "namespace": namespace}}],
    }
    Path(path).write_bytes(orjson.dumps(config, option=orjson.OPT_INDENT_2))
    return str(path)


class ControlPlane:
    """Runs etcd and kube-apiserver, and with `has_controllers` the scheduler and those of workloads."""

    def __init__(self, has_controllers=True):
        self._has_controllers = has_controllers
        self._processes = {}
        self.tokens = {user: secrets.token_hex(16) for user in USERS}
        self.ca = trustme.CA()

    def __enter__(self):
        with ExitStack() as stack:
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="jobtop-k8s-")))
            stack.callback(lambda: [self.kill(name) for name in list(self._processes)])
            self.port, self._etcd_port, peer_port = [stack.enter_context(reserved_port()) for _ in range(3)]
            self.url = f"https://127.0.0.1:{self.port}"
            self.ca_file = str(self.folder / "ca.crt")
            self.ca.cert_pem.write_to_path(self.ca_file)
            certificate = self.ca.issue_cert("127.0.0.1", "api.test")
            certificate.cert_chain_pems[0].write_to_path(self.folder / "api.crt")
            certificate.private_key_pem.write_to_path(self.folder / "api.key")
            self.admin_kubeconfig = self.kubeconfig(self.folder / "admin.kubeconfig")
            self.http = stack.enter_context(
                httpx.Client(
                    base_url=self.url,
                    verify=ssl.create_default_context(cafile=self.ca_file),
                    headers={"Authorization": f"Bearer {self.tokens['admin']}"},
                    timeout=60,
                    trust_env=False,
                )
            )
            self._start_etcd(f"http://127.0.0.1:{peer_port}")
            self.start_server()
            if self._has_controllers:
                self._start_controllers()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def kubeconfig(self, path, user="admin", **details):
        """`user` is one of `USERS`, or a kubeconfig's entry."""
        user = {"token": self.tokens[user]} if isinstance(user, str) else user
        return write_kubeconfig(path, self.url, user, **{"certificate-authority": self.ca_file, **details})

    def start_server(self):
        groups = {"admin": ",system:masters"}
        lines = (f"{token},{user},{user}{groups.get(user, '')}\n" for user, token in self.tokens.items())
        (self.folder / "tokens.csv").write_text("".join(lines))
        self._start(
            "kube-apiserver",
            f"--etcd-servers=http://127.0.0.1:{self._etcd_port} --secure-port={self.port}",
            "--bind-address=127.0.0.1 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none",
            "--cert-dir=. --tls-cert-file=api.crt --tls-private-key-file=api.key --client-ca-file=ca.crt",
            "--token-auth-file=tokens.csv --authorization-mode=RBAC --service-cluster-ip-range=10.96.0.0/24",
            f"--service-account-issuer={self.url} --service-account-key-file=api.key",
            "--service-account-signing-key-file=api.key",
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
        )
        self.wait_until(lambda: self.http.get("/readyz").is_success)

    def kill(self, name):
        process = self._processes.pop(name)
        process.kill()
        process.wait()

    def wait_until(self, condition):
        deadline = time.monotonic() + START_PATIENCE_S
        while True:
            with suppress(httpx.TransportError):
                if result := condition():
                    return result
            for name, process in self._processes.items():
                assert process.poll() is None, (self.folder / f"{name}.log").read_text()[-2000:]
            assert time.monotonic() < deadline, "timed out waiting for the control plane"
            time.sleep(0.05)

    def ask(self, method, path, body=None, **query):
        kind = "strategic-merge-patch+json" if method == "PATCH" else "json"
        content = None if body is None else orjson.dumps(body)
        headers = {"Content-Type": f"application/{kind}"}
        response = self.http.request(method, path, content=content, headers=headers, params=query)
        assert response.is_success, response.text
        return orjson.loads(response.content)

    def add_node(self, manifest):
        self.ask("POST", "/api/v1/nodes", manifest)

    def add_namespace(self, name):
        self.ask("POST", "/api/v1/namespaces", {"metadata": {"name": name}})

    def add_job(self, namespace, manifest):
        self.ask("POST", f"/apis/batch/v1/namespaces/{namespace}/jobs", manifest)

    def add_deployment(self, namespace, manifest):
        self.ask("POST", f"/apis/apps/v1/namespaces/{namespace}/deployments", manifest)

    def add_quota(self, namespace, name, hard, used):
        """Add a quota with the status that its controller would give it. The API server enforces it."""
        path = f"/api/v1/namespaces/{namespace}/resourcequotas"
        self.ask("POST", path, {"metadata": {"name": name}, "spec": {"hard": hard}})
        self.ask("PATCH", f"{path}/{name}/status", {"status": {"hard": hard, "used": used}})

    def add_warning(self, namespace, pod_name, reason, message, at=None):
        about = self.ask("GET", f"/api/v1/namespaces/{namespace}/pods/{pod_name}")
        self.ask("POST", f"/api/v1/namespaces/{namespace}/events", warning(about, reason, message, at))

    def scheduled_pods(self, namespace, label, count):
        """Wait until so many pods with a label are on nodes and not being deleted, and return their names in order."""

        def names():
            path = f"/api/v1/namespaces/{namespace}/pods"
            pods = self.ask("GET", path, labelSelector=label, fieldSelector="spec.nodeName!=")["items"]
            found = [each["metadata"]["name"] for each in pods if "deletionTimestamp" not in each["metadata"]]
            return len(found) == count and sorted(found)

        return self.wait_until(names)

    def add_pod(self, namespace, manifest, status=None):
        self.ask("POST", f"/api/v1/namespaces/{namespace}/pods", manifest)
        if status:
            self.report(namespace, manifest["metadata"]["name"], status)

    def report(self, namespace, pod_name, status):
        self.ask("PATCH", f"/api/v1/namespaces/{namespace}/pods/{pod_name}/status", {"status": status})

    def delete_pod(self, namespace, name):
        self.ask("DELETE", f"/api/v1/namespaces/{namespace}/pods/{name}", gracePeriodSeconds=0)

    def allow(self, user, resources, namespace=None, verbs=("list", "watch")):
        """Give a user rights, in one namespace or in all, and wait until the server's authorizer has seen them."""
        rbac, name = "/apis/rbac.authorization.k8s.io/v1", {"metadata": {"name": secrets.token_hex(4)}}
        rule = {"apiGroups": ["", "apps", "batch"], "resources": resources, "verbs": verbs}
        self.ask("POST", f"{rbac}/clusterroles", name | {"rules": [rule]})
        binding = {"roleRef": {"kind": "ClusterRole", **name["metadata"]}, "subjects": [{"kind": "User", "name": user}]}
        path = f"{rbac}/namespaces/{namespace}/rolebindings" if namespace else f"{rbac}/clusterrolebindings"
        self.ask("POST", path, name | binding)
        resource, _, subresource = resources[0].partition("/")
        right = {"namespace": namespace, "verb": verbs[0], "resource": resource, "subresource": subresource}
        reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        review = {"spec": {"user": user, "resourceAttributes": right}}
        self.wait_until(lambda: self.ask("POST", reviews, review)["status"]["allowed"])

    def _start_etcd(self, peers):
        clients = f"http://127.0.0.1:{self._etcd_port}"
        self._start(
            "etcd",
            f"--data-dir=etcd --listen-client-urls={clients} --advertise-client-urls={clients}",
            f"--listen-peer-urls={peers} --initial-advertise-peer-urls={peers} --initial-cluster=default={peers}",
        )

    def _start_controllers(self):
        alone = "--kubeconfig=admin.kubeconfig --bind-address=127.0.0.1 --secure-port=0 --leader-elect=false"
        self._start("kube-controller-manager", alone, "--controllers=job,deployment,replicaset")
        self._start("kube-scheduler", alone)

    def _start(self, name, *flags):
        command = [program(name), *" ".join(flags).split()]
        # Nothing inherited can point these at another cluster.
        env = {"PATH": os.defpath, "HOME": str(self.folder), "KUBECONFIG": self.admin_kubeconfig}
        with (self.folder / f"{name}.log").open("ab") as log:
            self._processes[name] = subprocess.Popen(
                command, cwd=self.folder, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
