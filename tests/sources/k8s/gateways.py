"""What stands between a user and an API server, on loopback: a reverse proxy, and HTTP and SOCKS5 proxies."""

import base64
import select
import socket
import socketserver
import ssl
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

import httpx

EMPTY_LIST = b'{"kind": "List", "apiVersion": "v1", "metadata": {"resourceVersion": "7"}, "items": []}'
TOO_MANY_REQUESTS = b"Too many requests, please try again later.\n"
"""The body that kube-apiserver's priority and fairness filter sends with a 429, as plain text."""


class Request(NamedTuple):
    at: float
    path: str
    query: dict
    headers: object
    client_name: str | None
    """The common name of the client's certificate."""


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, handler, tls=None):
        super().__init__(("127.0.0.1", 0), handler)
        self.tls, self.port = tls, self.server_address[1]
        self.stopped = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stopped.set()
        self.shutdown()
        self.server_close()

    def finish_request(self, request, address):
        with suppress(OSError), self.tls.wrap_socket(request, server_side=True) if self.tls else request as connection:
            super().finish_request(connection, address)


def server_tls(certificate, client_ca=None, needs_client=False):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    certificate.configure_cert(tls)
    if client_ca:
        client_ca.configure_trust(tls)
        tls.verify_mode = ssl.CERT_REQUIRED if needs_client else ssl.CERT_OPTIONAL
    return tls


class Gateway(_Server):
    """A reverse proxy that drops the Upgrade header, as nginx does by default. With no upstream, the cluster is empty.

    `intercept` is given a request, and may return a status, headers and a body to answer it with.
    """

    def __init__(self, upstream=None, tls=None):
        super().__init__(_GatewayHandler, tls)
        self.upstream, self.requests, self.intercept = upstream, [], lambda request: None
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"

    def lists(self, path):
        return [each for each in self.requests if each.path == path and "watch" not in each.query]

    def watches(self, path):
        """Return the plain ones."""
        plain = [each for each in self.requests if "Upgrade" not in each.headers]
        return [each for each in plain if each.path == path and "watch" in each.query]


class _GatewayHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_GET(self):
        target, gateway = urlsplit(self.path), self.server
        subject = (self.connection.getpeercert() or {}).get("subject", ()) if gateway.tls else ()
        name = dict(part for (part,) in subject).get("commonName")
        request = Request(time.monotonic(), target.path, dict(parse_qsl(target.query)), self.headers, name)
        gateway.requests.append(request)
        if answer := gateway.intercept(request):
            status, headers, body = answer
            self._answer(status, headers, [body])
        elif gateway.upstream:
            with suppress(httpx.HTTPError), gateway.upstream.stream("GET", self.path) as response:
                self._answer(response.status_code, {}, response.iter_bytes())
        else:
            self._answer(200, {}, self._silence() if "watch" in request.query else [EMPTY_LIST])

    def _silence(self):
        self.server.stopped.wait()
        yield from ()

    def _answer(self, status, headers, pieces):
        self.send_response(status)
        for name, value in {"Transfer-Encoding": "chunked", "Connection": "close", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        for piece in filter(None, pieces):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n")


class Proxy(_Server):
    """A proxy for CONNECT and SOCKS5, which notes what it is asked for and connects only to one port on loopback."""

    def __init__(self, to_port, tls=None):
        super().__init__(_ProxyHandler, tls)
        self.to_port, self.asked = to_port, []


class _ProxyHandler(socketserver.StreamRequestHandler):
    def handle(self):
        self.server.asked.append(self._socks() if self.rfile.peek(1)[:1] == b"\x05" else self._connect())
        with socket.create_connection(("127.0.0.1", self.server.to_port)) as upstream:
            others = {self.connection: upstream, upstream: self.connection}
            while True:
                for end in select.select(others, [], [])[0]:
                    if not (data := end.recv(2**16)):
                        return
                    others[end].sendall(data)

    def _connect(self):
        destination, login = self.rfile.readline().split()[1].decode(), None
        while line := self.rfile.readline().strip():
            if line.lower().startswith(b"proxy-authorization: basic "):
                login = base64.b64decode(line.split()[-1]).decode()
        self.wfile.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        return destination.rpartition(":")[0], login

    def _socks(self):
        def counted():
            return self.rfile.read(self.rfile.read(1)[0])

        self.rfile.read(1)
        login, has_password = None, 2 in counted()
        self.wfile.write(b"\x05\x02" if has_password else b"\x05\x00")
        if has_password:
            self.rfile.read(1)
            login = f"{counted().decode()}:{counted().decode()}"
            self.wfile.write(b"\x01\x00")
        host = counted().decode() if self.rfile.read(4)[3] == 3 else socket.inet_ntoa(self.rfile.read(4))
        self.rfile.read(2)
        self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
        return host, login
