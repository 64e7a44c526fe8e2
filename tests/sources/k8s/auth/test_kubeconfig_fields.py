"""Every field of a kubeconfig has the effect that it has for kubectl 1.34, or is refused by name."""

import base64
import re
from contextlib import ExitStack
from pathlib import Path
from string import Template
from typing import NamedTuple

import orjson
import pytest
import trustme
from msgspec import structs

from jobtop.sources.k8s.auth.kubeconfig import ClusterConfig, ExecConfig, UserConfig, find_target
from tests.sources.k8s.control_plane import write_kubeconfig
from tests.sources.k8s.gateways import Gateway, Proxy, server_tls
from tests.sources.k8s.watching import watching

# From client-go's tools/clientcmd/api/v1/types.go. These are a cluster's, a user's and its plugin's.
FIELDS = """
    server tls-server-name insecure-skip-tls-verify certificate-authority certificate-authority-data proxy-url
    disable-compression extensions
    client-certificate client-certificate-data client-key client-key-data token tokenFile as as-uid as-groups
    as-user-extra username password auth-provider exec
    command args env apiVersion installHint provideClusterInfo interactiveMode
"""
V1 = "client.authentication.k8s.io/v1"
PLUGIN = """#!/bin/sh
printf %s "$KUBERNETES_EXEC_INFO" > exec-info
echo '{"apiVersion": "'${VERSION:-client.authentication.k8s.io/v1}'", "kind": "ExecCredential",'
echo '"status": {"token": "plugin'$1$SUFFIX'"}}'
"""
ID_TOKEN = "e30." + base64.urlsafe_b64encode(b'{"exp": 99999999999 }').decode() + ".x"
NO_CA = {"certificate-authority": None}


class Case(NamedTuple):
    """Entries, in which `$name` is filled in. `expected` is what the servers see, or a pattern for the refusal."""

    cluster: dict
    user: dict
    expected: dict | str


def plugin(**fields):
    return {"exec": {"apiVersion": V1, "command": "./plugin", "interactiveMode": "IfAvailable", **fields}}


def oidc(name="oidc"):
    config = {"idp-issuer-url": "https://127.0.0.1:$port", "client-id": "k", "id-token": ID_TOKEN}
    return {"auth-provider": {"name": name, "config": config}}


CERTIFICATE = {"client-certificate": "user.crt", "client-key": "user.key"}
CERTIFICATE_DATA = {"client-certificate-data": "$user_crt", "client-key-data": "$user_key"}
NAMED = {"server": "https://localhost:$port", "tls-server-name": "api.test"}
CASES = {
    "a path in the server": Case({"server": "https://127.0.0.1:$port/c/1/"}, {}, {"prefix": "/c/1"}),
    "no scheme": Case({"server": "127.0.0.1:$plain_port", **NO_CA}, {"token": "t"}, {"Authorization": []}),
    "no credentials over http": Case({"server": "http://127.0.0.1:$plain_port"}, plugin(), {"Authorization": []}),
    "a server name": Case(NAMED, {}, {"prefix": ""}),
    "a wrong server name": Case({"tls-server-name": "other.test"}, {}, "certificate not trusted"),
    "no authority": Case(NO_CA, {}, "certificate not trusted"),
    "insecure": Case({**NO_CA, "insecure-skip-tls-verify": True}, {}, {"prefix": ""}),
    "insecure with an authority": Case({"insecure-skip-tls-verify": True}, {}, "insecure-skip-tls-verify and"),
    "an intermediate authority": Case({"certificate-authority": "intermediate.crt"}, {}, {"prefix": ""}),
    "an authority as data": Case({**NO_CA, "certificate-authority-data": "$ca_crt"}, {}, {"prefix": ""}),
    "two authorities": Case({"certificate-authority-data": "$ca_crt"}, {}, "certificate-authority-data exclude"),
    "an authority that is no PEM": Case({"certificate-authority": "token"}, {}, "certificate-authority is not"),
    "an http proxy": Case(
        {**NAMED, "proxy-url": "http://u:p%40@127.0.0.1:$proxy_port"}, {}, {"proxied": {("localhost", "u:p@")}}
    ),
    "an https proxy": Case({"proxy-url": "https://127.0.0.1:$tls_proxy_port"}, {}, {"proxied": {("127.0.0.1", None)}}),
    "a socks proxy": Case({"proxy-url": "socks5://127.0.0.1:$proxy_port"}, {}, {"proxied": {("127.0.0.1", None)}}),
    "a socks proxy with a login": Case(
        {**NAMED, "proxy-url": "socks5://u:p%40@127.0.0.1:$proxy_port"}, {}, {"proxied": {("localhost", "u:p@")}}
    ),
    "another proxy": Case({"proxy-url": "socks4://127.0.0.1:$proxy_port"}, {}, "proxy-url should"),
    "compression": Case({}, {}, {"is_compressed": True}),
    "no compression": Case({"disable-compression": True}, {}, {"is_compressed": False}),
    "a certificate": Case({}, CERTIFICATE, {"client": "user"}),
    "a certificate and a token": Case(
        {}, {**CERTIFICATE_DATA, "token": "t"}, {"client": "user", "Authorization": ["Bearer t"]}
    ),
    "two certificates": Case({}, CERTIFICATE | CERTIFICATE_DATA, "client-certificate-data exclude"),
    "no key": Case({}, {"client-certificate": "user.crt"}, "needs client-key"),
    "a token file wins": Case({}, {"token": "t", "tokenFile": "token"}, {"Authorization": ["Bearer filed"]}),
    "unless it is missing": Case({}, {"token": "t", "tokenFile": "lost"}, {"Authorization": ["Bearer t"]}),
    "a missing token file": Case({}, {"tokenFile": "lost"}, "tokenFile.*lost"),
    "a password": Case({}, {"username": "u", "password": "p"}, {"Authorization": ["Basic dTpw"]}),
    "a password and a token": Case({}, {"username": "u", "token": "t"}, "exclude username"),
    "impersonation": Case(
        {},
        {"as": "u", "as-uid": "1", "as-groups": ["a", "b"], "as-user-extra": {"x.test/y": ["c", "d"]}},
        {
            "Impersonate-User": ["u"],
            "Impersonate-Uid": ["1"],
            "Impersonate-Group": ["a", "b"],
            "Impersonate-Extra-x.test%2Fy": ["c", "d"],
        },
    ),
    "groups of nobody": Case({}, {"as-groups": ["a"]}, "as-groups .* need as"),
    "oidc": Case({}, oidc(), {"Authorization": [f"Bearer {ID_TOKEN}"]}),
    "gcp": Case({}, oidc("gcp"), "auth-provider 'gcp'"),
    "oidc and a plugin": Case({}, oidc() | plugin(), "exec and auth-provider"),
    "a plugin": Case(
        {},
        plugin(args=["-a"], env=[{"name": "SUFFIX", "value": "-e"}]),
        {"Authorization": ["Bearer plugin-a-e"], "spec": {"interactive": False}},
    ),
    "a token wins over a plugin": Case({}, plugin() | {"token": "t"}, {"Authorization": ["Bearer t"], "spec": None}),
    "a beta plugin": Case(
        {},
        plugin(apiVersion=f"{V1}beta1", interactiveMode=None, env=[{"name": "VERSION", "value": f"{V1}beta1"}]),
        {"Authorization": ["Bearer plugin"]},
    ),
    "an alpha plugin": Case({}, plugin(apiVersion=f"{V1}alpha1"), "apiVersion"),
    "a plugin of another version": Case({}, plugin(apiVersion=f"{V1}beta1"), "apiVersion"),
    "a missing plugin": Case({}, plugin(command="./lost", installHint="Get it\nhere."), "lost.*Get it here"),
    "a plugin that needs a terminal": Case({}, plugin(interactiveMode="Always"), "interactiveMode is Always"),
    "cluster info": Case(
        {**NAMED, "extensions": [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": 1}}]},
        plugin(provideClusterInfo=True),
        {
            "spec": {
                "interactive": False,
                "cluster": {**NAMED, "certificate-authority-data": "$ca_crt", "config": {"audience": 1}},
            }
        },
    ),
}


class Site:
    """Servers, and a kubeconfig in a folder other than the working one, with the files that it may name."""

    def __init__(self, stack, folder):
        ca = trustme.CA()
        intermediate, user = ca.create_child_ca(), ca.issue_cert("user.test", common_name="user")
        tls = server_tls(intermediate.issue_cert("127.0.0.1", "api.test"), ca)
        self.gateways = [stack.enter_context(Gateway(tls=each)) for each in (tls, None)]
        self.proxies = [stack.enter_context(Proxy(self.gateways[0].port, each)) for each in (None, tls)]
        names = ("port", "plain_port", "proxy_port", "tls_proxy_port")
        self.values = {name: each.port for name, each in zip(names, self.gateways + self.proxies, strict=True)}
        files = {
            "ca.crt": ca.cert_pem.bytes(),
            "intermediate.crt": intermediate.cert_pem.bytes(),
            "user.crt": user.cert_chain_pems[0].bytes(),
            "user.key": user.private_key_pem.bytes(),
            "token": b"filed\n",
            "plugin": PLUGIN.encode(),
        }
        folder.mkdir()
        for name, content in files.items():
            (folder / name).write_bytes(content)
            self.values[name.replace(".", "_")] = base64.b64encode(content).decode()
        (folder / "plugin").chmod(0o700)
        self.kubeconfig = folder / "config"

    def fill(self, value):
        if isinstance(value, dict):
            return {key: self.fill(each) for key, each in value.items()}
        return Template(value).substitute(self.values) if isinstance(value, str) else value

    def write(self, case):
        cluster = {"server": "https://127.0.0.1:$port", "certificate-authority": "ca.crt", **case.cluster}
        return write_kubeconfig(self.kubeconfig, user=self.fill(case.user), **self.fill(cluster))

    @property
    def requests(self):
        return [each for gateway in self.gateways for each in gateway.requests if each.path.endswith("/api/v1/nodes")]

    def seen(self, request, names):
        info = Path("exec-info")
        facts = {
            "prefix": request.path.removesuffix("/api/v1/nodes"),
            "proxied": {asked for proxy in self.proxies for asked in proxy.asked},
            "is_compressed": "gzip" in request.headers.get("Accept-Encoding", ""),
            "client": request.client_name,
            "spec": orjson.loads(info.read_bytes())["spec"] if info.exists() else None,
        }
        return {name: facts[name] if name in facts else request.headers.get_all(name, []) for name in names}


@pytest.fixture
def site(home, tmp_path, monkeypatch):
    with ExitStack() as stack:
        site = Site(stack, tmp_path / "kube")
        monkeypatch.setenv("KUBECONFIG", str(site.kubeconfig))
        yield site


def test_every_field_is_declared_and_has_a_case():
    tried = {name for case in CASES.values() for name in (*case.cluster, *case.user, *case.user.get("exec", ()))}
    declared = {field.encode_name for kind in (ClusterConfig, UserConfig, ExecConfig) for field in structs.fields(kind)}
    assert tried == declared == set(FIELDS.split())


def test_the_fields_of_the_file_and_its_contexts_choose_the_entries_or_mean_nothing(site):
    extensions = {"extensions": [{"name": "editor", "extension": {"colour": "red"}}]}
    config = {
        "kind": "Config",
        "apiVersion": "v1",
        "preferences": {"colors": True, **extensions},
        "current-context": "b",
        "contexts": [
            {"name": name, "context": {"cluster": name, "user": name, "namespace": name, **extensions}} for name in "ab"
        ],
        "clusters": [{"name": name, "cluster": {"server": f"https://{name}.invalid"}} for name in "ab"],
        "users": [{"name": name, "user": {"token": name, **extensions}} for name in "ab"],
        **extensions,
    }
    site.kubeconfig.write_bytes(orjson.dumps(config))
    target = find_target("")
    assert (target.namespace, target.cluster, target.user) == (
        "b",
        ClusterConfig("https://b.invalid"),
        UserConfig(token="b"),
    )


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
async def test_a_field_is_honoured_or_refused_by_name(site, case):
    site.write(case)
    async with watching() as watcher:
        if isinstance(case.expected, str):
            await watcher.until(lambda: watcher.failure)
            assert re.search(case.expected, watcher.failure)
            assert site.requests == []
            return
        await watcher.until(
            lambda: any("watch" in each.query and "Upgrade" not in each.headers for each in site.requests)
        )
    for request in site.requests:
        # A websocket has a compression of its own.
        if not ("Upgrade" in request.headers and "is_compressed" in case.expected):
            assert site.seen(request, case.expected) == site.fill(case.expected)
