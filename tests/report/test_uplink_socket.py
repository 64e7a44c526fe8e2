"""The producer's own websocket client, against the websockets library's server."""

import queue
import socket
import ssl
import threading
from contextlib import contextmanager
from http import HTTPStatus

import pytest
import trustme
from websockets.sync.server import serve

from jobtop.net.socket_failures import describe_socket_failure
from jobtop.report import uplink_socket
from jobtop.report.find_relay import find_relay
from jobtop.report.uplink_socket import UplinkError, UplinkSocket
from tests.servers import eventually
from tests.terminal import PATIENCE_S


@contextmanager
def serving(handler, **options):
    with serve(handler, "127.0.0.1", 0, max_size=None, **options) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.socket.getsockname()[1]


def connect(address, ca_file=None):
    return UplinkSocket(find_relay(address, None, ca_file))


async def poll_until_closed(handler, message):
    with serving(handler) as port, pytest.raises(UplinkError, match=message), connect(f"ws://127.0.0.1:{port}") as own:
        await eventually(own.poll)


def keep_into(received):
    def handler(connection):
        received.put(connection.request)
        for message in connection:
            received.put(message)
        received.put(connection.close_code)

    return handler


def test_messages_of_every_length_class_arrive_whole_and_the_close_is_normal(monkeypatch):
    monkeypatch.setenv("JOBTOP_TOKEN", "secret")
    received, texts = queue.Queue(), ["é" + "x" * (size - 2) for size in (2, 125, 126, 65535, 65536, 2**20 + 3)]
    with serving(keep_into(received)) as port:
        with connect(f"ws://127.0.0.1:{port}/a b/?team=é") as connection:
            for text in texts:
                connection.send_text(text.encode())
            connection.confirm()
        request, *messages, close_code = (received.get(timeout=PATIENCE_S) for _ in range(len(texts) + 2))
    assert (request.path, request.headers["Authorization"]) == ("/a%20b/ingest?team=%C3%A9", "Bearer secret")
    assert (messages, close_code) == (texts, 1000)


async def test_the_relay_s_ping_is_answered_and_its_reason_for_closing_is_given():
    def handler(connection):
        if connection.ping(b"alive?").wait(PATIENCE_S):
            connection.close(1008, "the token was revoked")

    await poll_until_closed(handler, "the token was revoked")


@pytest.mark.parametrize(
    ("status", "message"),
    [(401, "refused .HTTP 401.; give the relay's token"), (404, "refused .HTTP 404.: no --ingest"), (302, "HTTP 302")],
)
def test_a_refusal_says_why(status, message):
    def refuse(connection, _request):
        return connection.respond(HTTPStatus(status), "no --ingest\n")

    with serving(print, process_request=refuse) as port, pytest.raises(UplinkError, match=message):
        connect(f"ws://127.0.0.1:{port}")


async def test_a_server_that_sends_data_is_no_relay():
    await poll_until_closed(lambda connection: connection.send("x" * 500), "not a relay's")


def test_a_server_that_never_answers_the_handshake(monkeypatch):
    monkeypatch.setattr(uplink_socket, "OPEN_TIMEOUT_S", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as server, pytest.raises(TimeoutError):
        connect(f"ws://127.0.0.1:{server.getsockname()[1]}")


def test_tls_needs_a_trusted_certificate(tmp_path):
    authority, context, received = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), queue.Queue()
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with serving(keep_into(received), ssl=context) as port:
        with pytest.raises(ssl.SSLError) as refusal:
            connect(f"wss://127.0.0.1:{port}")
        with connect(f"wss://127.0.0.1:{port}", tmp_path / "ca.pem") as connection:
            connection.poll()
            connection.send_text(b"[]")
            connection.confirm()
        assert [received.get(timeout=PATIENCE_S) for _ in range(2)][1] == "[]"
    assert describe_socket_failure(refusal.value).startswith("certificate not trusted")
