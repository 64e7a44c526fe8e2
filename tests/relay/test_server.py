"""`jobtop serve` on real sockets: tokens, TLS, restarts and slow viewers."""

import asyncio
import signal
import stat
from contextlib import ExitStack
from pathlib import Path

import orjson
import pytest
import trustme
from websockets.asyncio.client import connect as connect_async
from websockets.exceptions import ConnectionClosedError, InvalidStatus
from websockets.sync.client import connect

from jobtop.model.fleet import Fleet
from jobtop.protocol.events import Sync
from jobtop.protocol.framing import Batch
from jobtop.relay import broadcast
from jobtop.relay.server import ListenAddress, serve_relay
from jobtop.session import Session
from jobtop.sources.base import SourceOptions
from jobtop.sources.registry import open_source
from jobtop.views.catalog import VIEWS
from tests.events import DATA, as_lines, exchange, node, synced, values
from tests.servers import closed_port, eventually, exported, jobtop, relay

STREAM = DATA / "stream.jsonl"


def token_files():
    return list(Path("xdg_state_home").glob("jobtop/*.token"))


def status_for(url, **options):
    try:
        with connect(url, proxy=None, **options):
            return 101
    except InvalidStatus as refusal:
        return refusal.response.status_code


def test_every_view_through_a_relay_equals_the_source():
    with relay(STREAM) as process:
        for view in VIEWS:
            assert exported(process.url, "--view", view) == exported(STREAM, "--view", view)


def test_a_fresh_private_token_guards_it_and_goes_when_it_stops():
    tokens = []
    for _ in range(2):
        with relay(STREAM) as process:
            [path] = token_files()
            tokens.append(path.read_text().strip())
            assert stat.S_IMODE(path.stat().st_mode) == 0o600
            assert status_for(process.url) == 401
            assert status_for(process.url, additional_headers={"Authorization": "Bearer é"}) == 401
            assert status_for(process.url, additional_headers={"Authorization": f"Bearer {tokens[-1]}"}) == 101
            process.send_signal(signal.SIGTERM)
            assert process.wait() == 0
            assert tokens[-1] not in process.banner + process.stderr.read()
        assert token_files() == []
    assert tokens[0] != tokens[1]


def test_the_fresh_token_goes_to_that_address_only(server):
    server.greeting = [synced(node("a", "busy"))]
    with relay(STREAM) as process:
        assert len(exported(process.url.replace("127.0.0.1", "localhost"), server.url, "--view", "nodes")) == 3
    assert "Authorization" not in server.requests[0].headers


def test_a_given_token_is_required_and_a_wrong_one_is_refused_with_the_reason():
    Path("token").write_text("sesame\n")
    with relay(STREAM, "--token-file", "token") as process:
        assert token_files() == []
        assert exported(process.url, "--view", "jobs", env={"JOBTOP_TOKEN": "sesame"})
        refused = jobtop("export", process.url, "--view", "jobs", env={"JOBTOP_TOKEN": "barley"})
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "token refused" in refused.stderr
    assert "barley" not in refused.stderr


def test_no_auth_lets_anyone_in_but_a_browser():
    with relay(STREAM, "--no-auth") as process:
        assert status_for(process.url) == 101
        assert status_for(process.url, origin="http://127.0.0.1") == 403


def test_a_unix_socket():
    with relay(STREAM, listen="unix:relay.sock"):
        assert len(exported("ws+unix://relay.sock", "--view", "jobs")) == 2
        second = jobtop("serve", STREAM, "--listen", "unix:relay.sock")
        assert (second.returncode, "in use" in second.stderr) == (1, True)
        assert len(exported(f"ws+unix://{Path('relay.sock').resolve()}", "--view", "jobs")) == 2


def test_tls():
    authority = trustme.CA()
    authority.cert_pem.write_to_path("ca.pem")
    certificate = authority.issue_cert("127.0.0.1")
    certificate.cert_chain_pems[0].write_to_path("cert.pem")
    certificate.private_key_pem.write_to_path("key.pem")
    with relay(STREAM, "--tls-cert", "cert.pem", "--tls-key", "key.pem") as process:
        assert process.url.startswith("wss://")
        assert len(exported(process.url, "--view", "jobs", "--ca-file", "ca.pem")) == 2


def test_a_second_relay_on_a_port_leaves_the_firsts_token_alone():
    with relay(STREAM) as first:
        second = jobtop("serve", STREAM, "--listen", first.url.removeprefix("ws://"))
        assert (second.returncode, "in use" in second.stderr) == (1, True)
        assert exported(first.url, "--view", "jobs")


def test_a_source_that_the_relay_cannot_read_is_no_empty_cluster_to_its_viewers():
    with closed_port() as port, relay(f"ws://127.0.0.1:{port}") as process:
        done = jobtop("export", process.url, "--view", "jobs")
    assert (done.returncode, done.stdout, "connection refused" in done.stderr) == (1, "", True)


def test_with_nothing_to_serve_it_says_so_and_stops():
    done = jobtop("serve", "missing.jsonl", "--listen", "127.0.0.1:0")
    assert (done.returncode, "no such file" in done.stderr) == (1, True)


async def test_a_viewer_that_stops_reading_is_dropped_and_holds_up_nobody(monkeypatch):
    monkeypatch.setattr(broadcast, "MAX_BACKLOG_BYTES", 2**20)
    session = Session(Fleet(keep=10), [(None, open_source("unused", SourceOptions()))])
    async with serve_relay(session, ListenAddress("127.0.0.1", 0), None) as listening:
        options = {"proxy": None, "compression": None, "max_size": None, "close_timeout": 0}
        async with connect_async(listening.url, **options) as stuck, connect_async(listening.url, **options) as prompt:
            stuck.transport.pause_reading()
            seqs = []
            for sent in range(500, 20_001, 500):
                session.readers[0].stream.apply_batch(Batch([exchange(0, details="x" * 1000)] * 500), session.now())
                while len(seqs) < sent:
                    async with asyncio.timeout(30):
                        frame = orjson.loads(await prompt.recv())
                    seqs += [event["seq"] for event in frame if event["type"] == "exchange"]
            assert seqs == list(range(1, 20_001))
            stuck.transport.resume_reading()
            with pytest.raises(ConnectionClosedError):
                for _ in range(100):
                    async with asyncio.timeout(30):
                        await stuck.recv()


@pytest.mark.parametrize("restarted", [0, 1])
async def test_a_viewer_has_each_row_once_after_either_relay_of_a_chain_restarts(restarted):
    # The sync's end follows the rows, whether a relay reads them before its viewer joins or after.
    Path("events").write_bytes(as_lines(synced(exchange(0, id="a", life="start"), exchange(1), exchange(2))))
    with ExitStack() as stack:
        first = stack.enter_context(relay("events", "--no-auth"))
        chain = [("events", first), (first.url, stack.enter_context(relay(first.url, "--no-auth")))]
        session = Session(Fleet(), [("lab", open_source(chain[1][1].url, SourceOptions()))])
        ends = []
        session.add_event_listener(
            lambda cluster, event, seq: isinstance(event, Sync) and event.stage == "end" and ends.append(1)
        )
        async with session.running():
            await eventually(lambda: len(session.fleet.log.rows) == 3)
            [cluster], (source, old) = session.fleet.clusters.values(), chain[restarted]
            old.kill()
            old.wait()
            await eventually(lambda: cluster.links["nodes"].state == "down")
            ends.clear()
            stack.enter_context(relay(source, "--no-auth", listen=old.url.removeprefix("ws://")))
            await eventually(lambda: ends and values(session.fleet, "exchanges", "status") == ["open", "ok", "ok"])


def test_a_source_without_a_valid_event_is_not_hidden_among_good_ones():
    Path("junk").write_text("hello")
    with relay(STREAM, "junk") as process:
        done = jobtop("export", process.url, "--view", "nodes")
    assert (done.returncode, "junk: unreachable: no valid event" in done.stderr) == (1, True)
