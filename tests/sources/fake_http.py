"""An HTTP server on loopback that records its requests, for the fakes of DUCC and ProActive."""

import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

import orjson


class Request(NamedTuple):
    method: str
    path: str
    query: dict
    headers: object
    body: bytes


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        url = urlsplit(self.path)
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, url.path, dict(parse_qsl(url.query)), self.headers, content)
        self.server.requests.append(request)
        if "Upgrade" in self.headers:
            self.close_connection = True
            self.server.upgrade(request, self.connection)
            return
        status, body, *headers = self.server.answer(request)
        body = body if isinstance(body, bytes) else orjson.dumps(body)
        self.send_response(status)
        for name, value in [("Content-Length", len(body)), *headers]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_PUT = do_GET

    def handle(self):
        with suppress(OSError):
            super().handle()

    def log_message(self, *_):
        pass


class FakeHttpServer(ThreadingHTTPServer):
    """The base of a fake web server.

    A subclass's `answer` returns a status, a body, and any headers as pairs. Its `upgrade` serves a websocket.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.requests = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def requests_to(self, path_end):
        """Return the requests so far whose path ends with `path_end`."""
        return [request for request in self.requests if request.path.endswith(path_end)]
