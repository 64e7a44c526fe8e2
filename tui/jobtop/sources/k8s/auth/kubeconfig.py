"""Reads and merges kubeconfig files as kubectl does. The structs have every field that client-go defines."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

from msgspec import Struct, ValidationError, convert, field

from jobtop.errors import SourceError

YAML_PACKAGE = "pyyaml>=6"
SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")

T = TypeVar("T")


class KubeconfigError(SourceError):
    """A mistake in a kubeconfig or in the address. The user must correct it, so no retry will help."""


class _KubeconfigStruct(Struct, frozen=True, rename="kebab"):
    """The base of a kubeconfig's structs. Its repr hides the fields, which may be secrets."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}(…)"


class NamedExtension(_KubeconfigStruct, frozen=True):
    name: str = ""
    extension: Any = None


class ClusterConfig(_KubeconfigStruct, frozen=True):
    """A kubeconfig's `cluster` entry: where the API server is, and how to trust it."""

    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: tuple[NamedExtension, ...] = ()


class ExecEnvVar(_KubeconfigStruct, frozen=True):
    name: str
    value: str = ""


class ExecConfig(_KubeconfigStruct, frozen=True, rename="camel"):
    """A user's `exec` section: the credential plugin to run."""

    command: str
    api_version: Literal["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"]
    args: tuple[str, ...] = ()
    env: tuple[ExecEnvVar, ...] = ()
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: Literal["Never", "IfAvailable", "Always", ""] = ""


class AuthProvider(_KubeconfigStruct, frozen=True):
    """A user's `auth-provider` section. Only `oidc` is supported."""

    name: str = ""
    config: dict[str, str] = field(default_factory=dict)


class UserConfig(_KubeconfigStruct, frozen=True):
    """A kubeconfig's `user` entry: the credentials, and whom to impersonate."""

    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    token: str = ""
    token_file: str = field(default="", name="tokenFile")
    as_user: str = field(default="", name="as")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, tuple[str, ...]] = field(default_factory=dict)
    username: str = ""
    password: str = ""
    auth_provider: AuthProvider | None = None
    exec: ExecConfig | None = None


class _ContextConfig(_KubeconfigStruct, frozen=True):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class _Kubeconfig(_KubeconfigStruct, frozen=True):
    """One kubeconfig file. Entries are checked only when chosen, so that a faulty one affects no other."""

    current_context: str = ""
    clusters: tuple[dict[str, Any], ...] = ()
    users: tuple[dict[str, Any], ...] = ()
    contexts: tuple[dict[str, Any], ...] = ()


class _NamedEntry(NamedTuple):
    file: Path
    fields: object


class Target(NamedTuple):
    """The cluster, user and namespace that an address selects."""

    context: str | None
    """None inside a pod."""
    namespace: str
    """As the user wrote it, or else `own_namespace`."""
    own_namespace: str
    cluster: ClusterConfig
    user: UserConfig
    cluster_file: Path
    user_file: Path
    """A relative path in an entry starts from the folder of that entry's file."""

    @property
    def server(self) -> str:
        """The API server's URL, with a scheme and no trailing slash."""
        server = self.cluster.server.rstrip("/")
        return server if "://" in server else f"http://{server}"


def find_target(location: str) -> Target:
    """Return the target for CONTEXT/NAMESPACE, either of which may be left out, or raise `KubeconfigError`."""
    variable = os.environ.get("KUBECONFIG")
    names = filter(None, (variable or "~/.kube/config").split(os.pathsep))
    paths = [Path(os.path.expanduser(name)).absolute() for name in names]  # noqa: PTH111 (Path's raises with no home)
    files = {path: file for path in dict.fromkeys(paths) if (file := _read_kubeconfig(path))}
    if files:
        return _target_from_files(files, location)
    # A KUBECONFIG that is mistyped must not lead to another cluster.
    if not variable and "KUBERNETES_SERVICE_HOST" in os.environ:
        return _target_from_service_account(location)
    raise KubeconfigError(
        f"no kubeconfig in {', '.join(map(str, paths))}; set KUBECONFIG to the file that kubectl uses"
    )


def _yaml_install_command() -> str:
    """Return a command that puts PyYAML in the environment that this program runs in."""
    python, package = shlex.quote(sys.executable), shlex.quote(YAML_PACKAGE)
    with_pip = f"{python} -m pip install {package}"
    if find_spec("pip"):
        return with_pip
    if shutil.which("uv"):
        return f"uv pip install --python {python} {package}"
    return f"{python} -m ensurepip && {with_pip}"


def _read_kubeconfig(path: Path) -> _Kubeconfig | None:
    """Parse one file. Return None if it is missing or empty."""
    try:
        document = _parse_yaml(path.read_bytes())
        return None if document is None else convert(_without_nulls(document), _Kubeconfig)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise KubeconfigError(f"cannot read the kubeconfig {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise KubeconfigError(f"cannot use the kubeconfig {path}: {error}") from None


def _parse_yaml(text: bytes) -> object:
    if find_spec("yaml") is None:
        raise KubeconfigError(f"reading a kubeconfig needs PyYAML; install it with: {_yaml_install_command()}")
    import yaml  # type: ignore[import-untyped, unused-ignore]

    # libyaml accepts the tabs that JSON may have, as kubectl does.
    loader = (yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader)(text)
    # To kubectl, a name that looks like a date is text.
    loader.yaml_constructors = loader.yaml_constructors | {
        "tag:yaml.org,2002:timestamp": type(loader).construct_yaml_str
    }
    try:
        return loader.get_data() if loader.check_data() else None
    except yaml.MarkedYAMLError as error:
        # The whole message may quote a line, secret and all.
        raise ValueError(f"line {error.problem_mark.line + 1} is not valid YAML") from None
    except yaml.YAMLError:
        raise ValueError("it is not text in UTF-8 or UTF-16") from None


def _without_nulls(value: object) -> object:
    """Drop the fields that are null, which kubectl writes for those that are not set."""
    if isinstance(value, dict):
        return {key: _without_nulls(each) for key, each in value.items() if each is not None}
    return [_without_nulls(each) for each in value] if isinstance(value, list) else value


def _target_from_files(files: dict[Path, _Kubeconfig], location: str) -> Target:
    contexts, clusters, users = (_merge_entries(files, kind) for kind in ("context", "cluster", "user"))
    name, namespace = _split_context_and_namespace(location, contexts)
    name = name or next((file.current_context for file in files.values() if file.current_context), "")
    if name not in contexts:
        problem = f"no context called {name!r}" if name else "no current context"
        choices = ", ".join(contexts) or "none"
        raise KubeconfigError(
            f"the kubeconfig has {problem}; use k8s:CONTEXT/NAMESPACE, where CONTEXT is one of: {choices}"
        )
    context, context_file = _parse_entry(contexts, "context", name, _ContextConfig)
    cluster, cluster_file = _parse_entry(clusters, "cluster", context.cluster, ClusterConfig)
    user, user_file = UserConfig(), context_file
    if context.user in users or (context.user and cluster.server.startswith("https:")):
        user, user_file = _parse_entry(users, "user", context.user, UserConfig)
    _check_cluster(cluster, context.cluster)
    _check_user(user, context.user)
    own_namespace = context.namespace or "default"
    return Target(
        context=name,
        namespace=namespace or own_namespace,
        own_namespace=own_namespace,
        cluster=cluster,
        user=user,
        cluster_file=cluster_file,
        user_file=user_file,
    )


def _merge_entries(files: dict[Path, _Kubeconfig], kind: str) -> dict[str, _NamedEntry]:
    """Return the entries of one kind by name. The first with a name wins, whole."""
    entries: dict[str, _NamedEntry] = {}
    for path, file in files.items():
        for entry in getattr(file, f"{kind}s"):
            entries.setdefault(str(entry.get("name", "")), _NamedEntry(path, entry.get(kind, {})))
    return entries


def _parse_entry(entries: dict[str, _NamedEntry], kind: str, name: str, struct_type: type[T]) -> tuple[T, Path]:
    """Return the named entry as a struct, and the file that it came from."""
    if name not in entries:
        raise KubeconfigError(f"the kubeconfig has no {kind} called {name!r}")
    file, fields = entries[name]
    try:
        return convert(fields, struct_type), file
    except ValidationError as error:
        raise KubeconfigError(f"cannot use the {kind} {name!r} in {file}: {error}") from None


def _check_cluster(cluster: ClusterConfig, name: str) -> None:
    problem = None
    if not re.fullmatch(r"https?://[^@/?#]+(/[^?#]*)?|[^@/?#]+/?", cluster.server):
        problem = "server should look like https://HOST:PORT"
    elif cluster.proxy_url and not re.match(r"(https?|socks5)://.", cluster.proxy_url):
        problem = "proxy-url should begin with http://, https:// or socks5://"
    elif cluster.certificate_authority and cluster.certificate_authority_data:
        problem = "certificate-authority and certificate-authority-data exclude each other"
    elif cluster.insecure_skip_tls_verify and (cluster.certificate_authority or cluster.certificate_authority_data):
        problem = "insecure-skip-tls-verify and certificate-authority exclude each other"
    if problem:
        raise KubeconfigError(f"in the kubeconfig's cluster {name!r}, {problem}")


def _check_user(user: UserConfig, name: str) -> None:
    problem = None
    if user.client_certificate and user.client_certificate_data:
        problem = "client-certificate and client-certificate-data exclude each other"
    elif user.client_key and user.client_key_data:
        problem = "client-key and client-key-data exclude each other"
    elif (user.client_certificate or user.client_certificate_data) and not (user.client_key or user.client_key_data):
        problem = "client-certificate needs client-key or client-key-data"
    elif (user.token or user.token_file) and (user.username or user.password):
        problem = "token and tokenFile exclude username and password"
    elif (user.as_uid or user.as_groups or user.as_user_extra) and not user.as_user:
        problem = "as-uid, as-groups and as-user-extra need as"
    elif user.exec and user.auth_provider:
        problem = "exec and auth-provider exclude each other"
    elif user.auth_provider and user.auth_provider.name != "oidc":
        problem = f"auth-provider {user.auth_provider.name!r} is one that kubectl has dropped too; use an exec plugin"
    if problem:
        raise KubeconfigError(f"in the kubeconfig's user {name!r}, {problem}")


def _target_from_service_account(location: str) -> Target:
    context, namespace = _split_context_and_namespace(location, [])
    if context:
        raise KubeconfigError(
            f"there is no kubeconfig to hold the context {context!r}; inside a pod, use k8s:/NAMESPACE"
        )
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    file = SERVICE_ACCOUNT / "namespace"
    try:
        own_namespace = os.environ.get("POD_NAMESPACE") or file.read_text().strip()
    except OSError as error:
        raise KubeconfigError(f"no kubeconfig, and no service account in {SERVICE_ACCOUNT}: {error.strerror}") from None
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    cluster, user = ClusterConfig(server, certificate_authority="ca.crt"), UserConfig(token_file="token")
    return Target(
        context=None,
        namespace=namespace or own_namespace,
        own_namespace=own_namespace,
        cluster=cluster,
        user=user,
        cluster_file=file,
        user_file=file,
    )


def _split_context_and_namespace(location: str, contexts: Iterable[str]) -> tuple[str, str]:
    if location == "*":
        return "", location
    # The names that EKS and OpenShift give their contexts have slashes of their own.
    if location in contexts or "/" not in location:
        return location, ""
    context, _, namespace = location.rpartition("/")
    if not re.fullmatch(r"\*|[a-z0-9-]{0,63}", namespace.lower()):
        raise KubeconfigError(f"{namespace!r} cannot be a namespace; use k8s:CONTEXT/NAMESPACE, with * for all")
    return context, namespace.lower()
