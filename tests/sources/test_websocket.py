"""The websocket source against real servers: framing, reconnecting, tokens and TLS."""

import signal
import ssl
from contextlib import asynccontextmanager
from http import HTTPStatus
from pathlib import Path

import orjson
import pytest
import trustme

from jobtop.errors import BadAddress
from jobtop.model.fleet import Fleet
from jobtop.net import websocket
from jobtop.session import Session
from jobtop.sources.base import SourceOptions
from jobtop.sources.registry import open_source
from jobtop.views.health import source_problems
from tests.events import DATA, as_lines, event, node, states, synced
from tests.servers import EventServer, closed_port, eventually, relay


@asynccontextmanager
async def watching(url, **options):
    session = Session(Fleet(), [(None, open_source(url, SourceOptions(**options)))])
    async with session.running():
        yield session.fleet


def problem_text(fleet):
    return " ".join(map(str, source_problems(fleet, list(fleet.clusters.values()), "nodes")))


async def wait_for_problem(fleet, text):
    await eventually(lambda: text in problem_text(fleet), lambda: problem_text(fleet))


async def test_text_and_binary_frames_in_each_framing(server):
    server.greeting = [
        orjson.dumps(node("a", "busy")).decode(),
        [node("b", "busy"), node("c", "hot")],
        b"\xff\xfe",
        as_lines([node("d", "busy"), node("e", "busy", reason="x" * 2**21)]),
    ]
    async with watching(server.url) as fleet:
        await eventually(lambda: states(fleet)["busy"] == (4, 4))
    assert [rejection.first_location for rejection in fleet.streams[0].rejections.values()] == ["frame 2", "frame 3"]


async def test_counts_are_right_after_a_hundred_flaps(server, monkeypatch):
    monkeypatch.setattr("jobtop.timing.backoff.FIRST_RETRY_S", 0)
    async with watching(server.url) as fleet:
        for flap in range(100):
            server.greeting = [synced(node(f"n{flap}", "busy"), node("steady", "free"))]
            server.drop_clients()
            await eventually(lambda name=f"n{flap}": any(name in c.nodes.by_id for c in fleet.clusters.values()))
        assert (states(fleet)["busy"], states(fleet)["total"], problem_text(fleet)) == ((1, 1), (2, 2), "")


async def test_a_dead_server_leaves_the_data_stale_and_a_gap_in_activity():
    with EventServer() as server:
        server.greeting = [node("a", "busy", 0)]
        async with watching(server.url) as fleet:
            await eventually(lambda: fleet.clusters)
            server.__exit__()
            await wait_for_problem(fleet, "connection refused")
            [cluster] = fleet.clusters.values()
            await eventually(lambda: cluster.activity.total.unseen >= 1)
            assert "stale" in problem_text(fleet)
            assert states(fleet)["busy"] == (1, 1)


async def test_pings_find_a_frozen_server_and_reading_resumes_with_it(monkeypatch):
    monkeypatch.setattr(websocket, "PING_INTERVAL_S", 0.2)
    monkeypatch.setattr(websocket, "PING_TIMEOUT_S", 1)
    with relay(DATA / "stream.jsonl") as process:
        async with watching(process.url) as fleet:
            await eventually(lambda: len(fleet.log.rows) == 3)
            process.send_signal(signal.SIGSTOP)
            await wait_for_problem(fleet, "stopped answering pings")
            process.send_signal(signal.SIGCONT)
            await eventually(lambda: not problem_text(fleet))
            assert (len(fleet.log.rows), states(fleet)["busy"]) == (3, (1, 2))


async def test_a_server_that_is_not_up_yet_says_why():
    with closed_port() as port:
        async with watching(f"ws://127.0.0.1:{port}") as fleet:
            await wait_for_problem(fleet, "unreachable: connection refused")


async def test_the_token_goes_as_a_bearer_header_and_a_refusal_says_so():
    def check_token(connection, request):
        is_right = request.headers.get("Authorization") == "Bearer right"
        return None if is_right else connection.respond(HTTPStatus.UNAUTHORIZED, "")

    token_file = Path("token")
    token_file.write_text("wrong")
    with EventServer(process_request=check_token) as server:
        server.greeting = [node("a", "busy")]
        async with watching(server.url, token_file=token_file) as fleet:
            await wait_for_problem(fleet, "no access: token refused")
            token_file.write_bytes(b"\xef\xbb\xbfright\r\n")
            await eventually(lambda: fleet.clusters)


async def test_a_redirect_is_not_followed(server):
    def redirect(connection, request):
        response = connection.respond(HTTPStatus.FOUND, "")
        response.headers["Location"] = server.url
        return response

    with EventServer(process_request=redirect) as first:
        async with watching(first.url, token="secret") as fleet:
            await wait_for_problem(fleet, "HTTP 302")
    assert server.requests == []


async def test_a_private_ca_is_trusted_only_when_given():
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path("ca.pem")
    with EventServer(ssl=context) as server:
        server.greeting = [node("a", "busy")]
        async with watching(f"wss://127.0.0.1:{server.port}") as fleet:
            await wait_for_problem(fleet, "give --ca-file")
        async with watching(f"wss://127.0.0.1:{server.port}", ca_file=Path("ca.pem")) as fleet:
            await eventually(lambda: fleet.clusters)


async def test_a_newer_protocol_is_refused_with_a_message(server):
    server.greeting = [[event("source", protocol=2), node("a", "busy")]]
    async with watching(server.url) as fleet:
        await wait_for_problem(fleet, "upgrade jobtop")
        assert not fleet.clusters


def test_no_secret_stays_in_an_address():
    assert open_source("ws://127.0.0.1:1/feed?key=secret", SourceOptions()).address == "ws://127.0.0.1:1/feed"
    with pytest.raises(BadAddress) as refusal:
        open_source("ws://ann:secret@127.0.0.1:1", SourceOptions())
    assert "secret" not in str(refusal.value)
