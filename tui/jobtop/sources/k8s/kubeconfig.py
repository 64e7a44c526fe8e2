"""Asks the official client for credentials. It runs as a program of its own, which prints them and ends.

That keeps the client's libraries out of the dashboard's memory, a credential plugin away from its screen, and the
private keys that the client writes to temporary files from outliving a dashboard that is killed.
"""

# The client's config package has no annotations.
# mypy: allow-untyped-calls

import logging
import os
import re
import sys
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

import orjson
from msgspec import Struct, to_builtins


class Access(Struct):
    context: str | None
    """None inside a pod."""
    namespace: str
    """As the user wrote it, or else `own_namespace`."""
    own_namespace: str
    server: str
    authorization: str | None = None
    ca_pem: str | None = None
    client_pem: str | None = None
    """The certificate and its key."""
    verifies: bool = True
    tls_server_name: str | None = None

    def __repr__(self) -> str:
        return f"Access({self.context!r})"


class Refusal(Exception):
    def __init__(self, reason: str, is_lasting: bool = True) -> None:
        super().__init__(reason)
        self.is_lasting = is_lasting
        """Whether the user must mend a file or the address."""


def find_access(place: str) -> Access:
    """`place` is CONTEXT/NAMESPACE, either of which may be left out."""
    listed = os.environ.get("KUBECONFIG")
    paths = [Path(path).expanduser() for path in (listed or "~/.kube/config").split(os.pathsep) if path]
    try:
        if found := [str(path) for path in paths if path.exists() and path.read_text("utf-8-sig").strip()]:
            return _from_kubeconfig(found, place)
        # A KUBECONFIG that is mistyped must not lead to another cluster.
        if not listed and "KUBERNETES_SERVICE_HOST" in os.environ:
            return _from_pod(place)
    except Refusal:
        raise
    except Exception as error:  # The client checks little, so a malformed file may raise anything.
        # Its messages quote whole entries, secrets and all.
        problem = " ".join(re.sub(r"/\{.*", "", str(error), flags=re.DOTALL).split())
        raise Refusal(f"cannot use the kubeconfig {', '.join(map(str, paths))}: {problem}") from None
    raise Refusal(f"no kubeconfig in {', '.join(map(str, paths))}; set KUBECONFIG to the file that kubectl uses")


def _from_kubeconfig(paths: list[str], place: str) -> Access:
    from kubernetes.client import Configuration
    from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger

    files = KubeConfigMerger(os.pathsep.join(paths))
    names = [str(context["name"]) for context in files.config["contexts"].value]
    context, namespace = _split(place, names)
    # The client takes the last file's current context, but kubectl the first's.
    context = context or next(filter(None, (file.get("current-context") for file in files.config_files.values())), "")
    if context not in names:
        problem = f"no context called {context!r}" if context else "no current context"
        choices = ", ".join(names) or "none"
        raise Refusal(f"the kubeconfig has {problem}; use k8s:CONTEXT/NAMESPACE, where CONTEXT is one of: {choices}")
    loader = KubeConfigLoader(files.config, context, config_base_path=None)
    chosen = loader.current_context["context"]
    cluster = files.config["clusters"].get_with_name(chosen["cluster"])["cluster"]
    if cluster.safe_get("proxy-url"):
        raise Refusal("the kubeconfig's proxy-url is not supported; run kubectl proxy, and use a context for that")
    if not re.match(r"https?://[^@/]+(/|$)", cluster["server"]):
        raise Refusal(f"the server of the cluster {chosen['cluster']!r} should look like https://HOST:PORT")

    # A plugin's failure is only logged, and the client goes on with no credentials.
    logging.getLogger().addHandler(log := BufferingHandler(100))
    loader.load_and_set(settings := Configuration())
    if failures := [record.getMessage() for record in log.buffer if record.levelno >= logging.ERROR]:
        raise Refusal(f"the kubeconfig's credential plugin failed: {' '.join(failures[0].split())}", is_lasting=False)
    return _access(context, namespace, chosen.get("namespace"), settings)


def _from_pod(place: str) -> Access:
    from kubernetes.client import Configuration
    from kubernetes.config import ConfigException, incluster_config

    context, namespace = _split(place, [])
    if context:
        raise Refusal(f"there is no kubeconfig to hold the context {context!r}; inside a pod, use k8s:/NAMESPACE")
    try:
        incluster_config.load_incluster_config(settings := Configuration())
    except ConfigException as error:
        raise Refusal(f"no kubeconfig, and this pod's service account cannot be used: {error}") from None
    own_namespace = Path(incluster_config.SERVICE_TOKEN_FILENAME).with_name("namespace").read_text().strip()
    return _access(None, namespace, own_namespace, settings)


def _split(place: str, contexts: list[str]) -> tuple[str, str]:
    if place == "*":
        return "", place
    # The names that EKS and OpenShift give their contexts have slashes of their own.
    context, _, namespace = (place, "", "") if place in contexts or "/" not in place else place.rpartition("/")
    if not re.fullmatch(r"\*|[a-z0-9-]{0,63}", namespace.lower()):
        raise Refusal(f"{namespace!r} cannot be a namespace; use k8s:CONTEXT/NAMESPACE, with * for all")
    return context, namespace.lower()


def _access(context: str | None, namespace: str, own_namespace: object, settings: Any) -> Access:
    # The key's name depends on the client's version, and a token file's line end comes along.
    authorization = " ".join("".join(list(settings.api_key.values())[:1]).replace("\ufeff", "").split())
    if not (authorization.isascii() and authorization.isprintable()):
        raise Refusal("the kubeconfig's token must be printable ASCII")
    own_namespace = str(own_namespace or "default")
    return Access(
        context,
        namespace or own_namespace,
        own_namespace,
        settings.host,
        authorization or None,
        _pem(settings.ssl_ca_cert),
        _pem(settings.cert_file, settings.key_file),
        settings.verify_ssl,
        settings.tls_server_name,
    )


def _pem(*paths: str | None) -> str | None:
    return "\n".join(Path(path).read_text("ascii", "ignore") for path in paths if path) or None


if __name__ == "__main__":
    # The client lets a plugin talk to the user only if sys.stdout is a terminal.
    answers, sys.stdout = sys.stdout.buffer, sys.stderr
    try:
        answer = to_builtins(find_access(sys.argv[1]))
    except Refusal as refusal:
        answer = {"refusal": str(refusal).encode(errors="replace").decode(), "is_lasting": refusal.is_lasting}
    answers.write(orjson.dumps(answer))
    answers.flush()
