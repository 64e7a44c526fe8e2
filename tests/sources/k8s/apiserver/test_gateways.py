"""Busy servers, and proxies that pass no websocket."""

import os
import threading
from itertools import pairwise

import orjson
import pytest
import trustme

from jobtop.sources.k8s import list_watch
from jobtop.sources.k8s.apiserver import client, watches
from jobtop.sources.k8s.auth import login
from tests.servers import closed_port, jobtop
from tests.sources.k8s.control_plane import write_kubeconfig
from tests.sources.k8s.gateways import TOO_MANY_REQUESTS, Gateway, server_tls
from tests.sources.k8s.manifests import node, stamp
from tests.sources.k8s.scene import captured, stored
from tests.sources.k8s.watching import watching

NODES = "/api/v1/nodes"
BUSY = (429, {"Retry-After": "1", "Content-Type": "text/plain; charset=utf-8"}, TOO_MANY_REQUESTS)


@pytest.fixture
def gateway(home):
    with Gateway() as gateway:
        write_kubeconfig(os.environ["KUBECONFIG"], gateway.url, {})
        yield gateway


def is_node_watch(request):
    return request.path == NODES and "watch" in request.query


def added(name, version):
    return orjson.dumps({"type": "ADDED", "object": stored(node(name), resourceVersion=version)}) + b"\n"


def test_an_export_waits_as_long_as_a_busy_server_asks_and_goes_on_with_the_same_page(gateway):
    def page(name, **metadata):
        return 200, {}, orjson.dumps({"metadata": metadata, "items": [stored(node(name))]})

    answers = [page("a", **{"continue": "more"}), BUSY, page("b")]
    gateway.intercept = lambda request: request.path == NODES and "watch" not in request.query and answers.pop(0)
    done = jobtop("export", "k8s", "--view", "nodes", "--format", "json")
    assert (done.returncode, [row["id"] for row in orjson.loads(done.stdout)]) == (0, ["a", "b"])
    _, refused, repeated = gateway.lists(NODES)
    assert (repeated.query["continue"], repeated.at - refused.at >= 1) == ("more", True)


async def test_a_watch_that_a_busy_server_keeps_refusing_is_stale_and_is_never_asked_for_early(gateway, monkeypatch):
    monkeypatch.setattr(client, "BUSY_RETRIES", 1)
    gateway.intercept = lambda request: is_node_watch(request) and BUSY
    async with watching() as watcher:
        await watcher.until(lambda: watcher.links.get("nodes") == "down")
        assert "too many requests" in watcher.reason("nodes") and "kubeconfig" not in watcher.reason("nodes")
        gateway.intercept = lambda request: is_node_watch(request) and (200, {}, added("n", "8"))
        await watcher.wait_for_rows("nodes", id="n")
    times = [request.at for request in gateway.requests if is_node_watch(request)][:3]
    assert ([later - earlier >= 1 for earlier, later in pairwise(times)], len(gateway.lists(NODES))) == ([True] * 2, 1)


@pytest.mark.parametrize("refusal", [None, (400, {}, b"Bad Request"), (403, {}, b"upgrade_failed"), (502, {}, b"")])
async def test_where_no_websocket_passes_the_watch_is_plain_http(gateway, refusal):
    def intercept(request):
        if "Upgrade" in request.headers:
            return refusal
        is_first = is_node_watch(request) and request.query["resourceVersion"] == "7"
        return is_first and (200, {}, added("a", "8") + added("b", "9"))

    gateway.intercept = intercept
    async with watching() as watcher:
        await watcher.wait_for_rows("nodes", id="b")
        await watcher.until(lambda: len(gateway.watches(NODES)) == 2)
    assert [request.query["resourceVersion"] for request in gateway.watches(NODES)] == ["7", "9"]
    assert len(gateway.lists(NODES)) == 1


async def test_a_plain_watch_that_outlasts_its_time_means_a_frozen_server(gateway, monkeypatch):
    monkeypatch.setattr(watches, "HTTP_WATCH_S", 0)
    monkeypatch.setattr(watches, "OPEN_TIMEOUT_S", 0.5)
    async with watching() as watcher:
        await watcher.until(lambda: watcher.links and watcher.reason("nodes") == "the server stopped answering")


async def test_a_slow_list_is_stale_meanwhile_and_is_not_repeated_back_to_back(gateway, monkeypatch):
    monkeypatch.setattr(list_watch, "STALE_AFTER_S", 0.1)
    monkeypatch.setattr("jobtop.timing.backoff.FIRST_RETRY_S", 0)
    gone = orjson.dumps(captured("error-410.jsonl")[0])

    def intercept(request):
        if is_node_watch(request):
            return 200, {}, gone
        if request.path == NODES:
            threading.Event().wait(0.3)
        return None

    gateway.intercept = intercept
    async with watching() as watcher:
        await watcher.until(lambda: watcher.links and "slow" in (watcher.reason("nodes") or ""))
        await watcher.until(lambda: len(gateway.lists(NODES)) >= 2)
    first, second, *_ = gateway.lists(NODES)
    assert second.at - first.at >= 1


async def test_a_watch_that_always_breaks_at_one_version_gets_a_new_list_in_the_end(gateway, monkeypatch):
    monkeypatch.setattr("jobtop.timing.backoff.FIRST_RETRY_S", 0)
    monkeypatch.setattr(client, "HEALTHY_WATCH_S", 1000)
    gateway.intercept = lambda request: is_node_watch(request) and (200, {}, b"<html>")
    async with watching() as watcher:
        await watcher.until(lambda: len(gateway.lists(NODES)) >= 2)
    assert (
        sum(watch.at < gateway.lists(NODES)[1].at for watch in gateway.watches(NODES)) == list_watch.MAX_BROKEN_WATCHES
    )


async def test_a_plugins_certificate_is_renewed_when_it_says_that_it_expires(home, tmp_path, monkeypatch):
    """A gateway that checks certificates itself ends the handshake, and so never answers 401."""
    monkeypatch.setattr(login, "RENEW_AFTER_S", 0.1)
    ca, answer = trustme.CA(), tmp_path / "answer.json"
    version = {"apiVersion": "client.authentication.k8s.io/v1"}

    def issue(name):
        issued = ca.issue_cert("user.test", common_name=name)
        certificate, key = issued.cert_chain_pems[0].bytes().decode(), issued.private_key_pem.bytes().decode()
        status = {"clientCertificateData": certificate, "clientKeyData": key, "expirationTimestamp": stamp()}
        (tmp_path / "new").write_bytes(orjson.dumps({**version, "kind": "ExecCredential", "status": status}))
        (tmp_path / "new").replace(answer)

    ca.cert_pem.write_to_path("ca.crt")
    with Gateway(tls=server_tls(ca.issue_cert("127.0.0.1"), ca, needs_client=True)) as gateway:
        user = {"exec": {**version, "command": "cat", "args": [str(answer)]}}
        write_kubeconfig(os.environ["KUBECONFIG"], gateway.url, user, **{"certificate-authority": "ca.crt"})
        issue("first")
        async with watching(interval_s=0.2) as watcher:
            await watcher.until(lambda: gateway.requests)
            issue("second")
            await watcher.until(lambda: gateway.requests[-1].client_name == "second")
    assert gateway.requests[0].client_name == "first"


def test_a_proxy_that_is_not_there_is_named_without_its_password(gateway):
    with closed_port() as port:
        proxy = {"proxy-url": f"socks5://user:SECRET@127.0.0.1:{port}"}
        write_kubeconfig(os.environ["KUBECONFIG"], gateway.url, {}, **proxy)
        done = jobtop("export", "k8s", "--view", "jobs")
    assert (done.returncode, "SECRET" in done.stderr, gateway.requests) == (1, False, [])
    assert f"through the proxy 127.0.0.1:{port}: connection refused" in done.stderr
