"""What a real server cannot be made to do on demand, played by a scripted one with the captured answers."""

import os
import socket
import threading
from contextlib import suppress
from urllib.parse import parse_qsl, urlsplit

import orjson
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from jobtop.net import websocket
from jobtop.sources.k8s import source
from jobtop.sources.k8s.apiserver import client
from tests.events import DATA
from tests.servers import closed_port, jobtop
from tests.sources.k8s.control_plane import write_kubeconfig
from tests.sources.k8s.manifests import node
from tests.sources.k8s.watching import watching

NODES = "/api/v1/nodes"


def captured(name):
    return (DATA / "k8s" / name).read_text()


def listed(*names, **metadata):
    items = [node(name) | {"metadata": {"name": name, "uid": name}} for name in names]
    return 200, orjson.dumps({"metadata": {"resourceVersion": "7", **metadata}, "items": items}).decode()


class ScriptedServer:
    """Answers each list of nodes with the next of `lists`, and the last for ever. All else is empty and quiet."""

    def __init__(self):
        self.lists = [listed("n1")]
        self.watch_refusal = None
        self.asked = []
        self.watches = []
        self.answers_metrics = threading.Event()
        self.answers_metrics.set()
        self.server = serve(self._watch, "127.0.0.1", 0, process_request=self._answer)

    @property
    def cursors(self):
        return [query["resourceVersion"] for query in self.asked if "watch" in query]

    def _answer(self, connection, request):
        target = urlsplit(request.path)
        query = dict(parse_qsl(target.query))
        if "metrics" in target.path:
            self.answers_metrics.wait()
            return connection.respond(404, "404 page not found\n")
        if "watch" in query and "Upgrade" not in request.headers:
            return connection.respond(400, "Bad Request")
        if target.path == "/api/v1/namespaces":
            return connection.respond(*listed("default"))
        if target.path != NODES:
            return None if "watch" in query else connection.respond(*listed())
        self.asked.append(query)
        if "watch" in query:
            return self.watch_refusal and connection.respond(*self.watch_refusal)
        return connection.respond(*(self.lists.pop(0) if len(self.lists) > 1 else self.lists[0]))

    def _watch(self, connection):
        if connection.request.path.startswith(NODES):
            self.watches.append(connection)
        with suppress(ConnectionClosed):
            connection.recv()


@pytest.fixture
def scripted(home):
    scripted = ScriptedServer()
    with scripted.server as server:
        write_kubeconfig(os.environ["KUBECONFIG"], f"http://127.0.0.1:{server.socket.getsockname()[1]}", {})
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield scripted
        scripted.answers_metrics.set()


def node_ids(watcher):
    return [row["id"] for row in watcher.find("nodes")]


async def test_a_watch_that_ends_or_is_cut_goes_on_from_its_bookmark(scripted, monkeypatch):
    monkeypatch.setattr(client, "HEALTHY_WATCH_S", 0)
    async with watching() as watcher:
        await watcher.until(lambda: scripted.watches and node_ids(watcher))
        scripted.watches[0].send(captured("watch-nodes.jsonl").splitlines()[-1])
        threading.Thread(target=scripted.watches[0].close).start()
        await watcher.until(lambda: len(scripted.watches) == 2)
        scripted.watches[1].socket.shutdown(socket.SHUT_RDWR)
        await watcher.until(lambda: len(scripted.watches) == 3)
        assert (scripted.cursors, len(scripted.asked)) == (["7", "375", "375"], 4)
        assert (node_ids(watcher), watcher.links["nodes"]) == (["n1"], "up")
        assert not watcher.fleet.streams[0].rejections


async def test_a_410_in_a_watch_or_between_pages_brings_a_new_list(scripted):
    first_page, second_page = ((200, captured(f"list-nodes-page{number}.json")) for number in (1, 2))
    expired = (410, captured("list-continue-expired.json"))
    scripted.lists += [listed("half", **{"continue": "more"}), expired, first_page, second_page]
    async with watching() as watcher:
        await watcher.until(lambda: scripted.watches)
        scripted.watches[0].send(captured("error-410.jsonl"))
        await watcher.until(lambda: len(scripted.watches) == 2 and "node-c" in node_ids(watcher))
        assert (node_ids(watcher), scripted.cursors) == (["node-a", "node-b", "node-c"], ["7", "255"])
        assert scripted.asked[-2]["continue"] == orjson.loads(first_page[1])["metadata"]["continue"]


@pytest.mark.parametrize(
    ("message", "reason"),
    [(captured("error-500-watchlist.jsonl"), "answered 500: a watch stream"), ("<html>", "other than a watch event")],
    ids=["error", "garbage"],
)
async def test_a_failing_watch_marks_only_its_own_scope_and_recovers(scripted, message, reason):
    async with watching() as watcher:
        await watcher.until(lambda: scripted.watches and node_ids(watcher))
        scripted.watches[0].send(message)
        await watcher.until(lambda: watcher.links == {"nodes": "down", "jobs": "up", "processes": "up"})
        assert reason in watcher.reason("nodes")
        await watcher.until(lambda: len(scripted.watches) == 2)
        scripted.watches[1].send(captured("watch-nodes.jsonl").splitlines()[-1])
        await watcher.until(lambda: watcher.links["nodes"] == "up")
        assert (scripted.cursors, len(scripted.asked)) == (["7", "7"], 3)


async def test_a_server_that_freezes_is_found_by_pings(scripted, monkeypatch):
    monkeypatch.setattr(websocket, "PING_INTERVAL_S", 0.1)
    monkeypatch.setattr(websocket, "PING_TIMEOUT_S", 1)
    async with watching() as watcher:
        await watcher.until(lambda: scripted.watches and node_ids(watcher))
        # Holding this lock stops the server's side from answering.
        with scripted.watches[0].protocol_mutex:
            await watcher.until(lambda: watcher.reason("nodes") == "the server stopped answering pings")


async def test_a_watch_that_is_refused_in_both_ways_is_named(scripted):
    scripted.watch_refusal = (400, "Bad Request")
    async with watching() as watcher:
        await watcher.until(lambda: watcher.links.get("nodes") == "down")
        assert "HTTP 400" in watcher.reason("nodes") and "proxy" in watcher.reason("nodes")


async def test_an_object_that_cannot_be_read_costs_only_itself(scripted):
    scripted.lists = [(200, listed("bad", "good")[1].replace('"16"', '"many"', 2))]
    async with watching() as watcher:
        await watcher.wait_for_rows("nodes", id="good")
        assert list(watcher.fleet.streams[0].rejections) == ["nodes: expected a quantity, such as 250m or 4Gi"]


async def test_a_metrics_api_that_hangs_holds_nothing_up(scripted, monkeypatch):
    monkeypatch.setattr(source, "FIRST_ROWS_WAIT_S", 0.1)
    monkeypatch.setattr("jobtop.net.http.RESPONSE_TIMEOUT_S", None)
    scripted.answers_metrics.clear()
    async with watching() as watcher:
        await watcher.until(lambda: any("processes" in each.synced for each in watcher.fleet.clusters.values()))


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (listed("n", remainingItemCount=200_000, **{"continue": "more"}), "more nodes than the limit of 200,000"),
        ((200, "<html>Sign in</html>"), "HTTP 200, and not as Kubernetes does"),
    ],
)
def test_a_list_that_cannot_be_used_fails_an_export(scripted, answer, cause):
    scripted.lists = [answer]
    done = jobtop("export", "k8s", "--view", "nodes")
    assert (done.returncode, done.stdout, cause in done.stderr) == (1, "", True), done.stderr


def test_a_server_that_is_not_there_fails_an_export():
    with closed_port() as port:
        write_kubeconfig(os.environ["KUBECONFIG"], f"https://127.0.0.1:{port}", {"token": "t"})
        done = jobtop("export", "k8s", "--view", "jobs")
    assert (done.returncode, done.stderr) == (
        1,
        "jobtop: test/default: unreachable: connection refused; is the server running?\n",
    )
