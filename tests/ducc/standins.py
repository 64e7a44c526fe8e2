"""What the stand-ins for DUCC and ProActive share, and how their tests run a source."""

import threading
from contextlib import asynccontextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

import orjson

from jobtop.model.fleet import Fleet
from jobtop.session import Session
from jobtop.sources.base import SourceOptions
from jobtop.sources.registry import open_source
from tests.events import rows
from tests.servers import eventually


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
    """A subclass's `answer` returns a status, a body, and any headers as pairs. Its `upgrade` takes a websocket."""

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
        return [request for request in self.requests if request.path.endswith(path_end)]


class SourceHarness:
    def __init__(self, session):
        self.session = session
        self.fleet = session.fleet
        self.stream = session.readers[0].stream

    @property
    def cluster(self):
        return self.stream.clusters[None]

    @property
    def causes(self):
        return list(map(str, self.stream.rejections.values()))

    def table(self, view, columns, query=""):
        names = columns.split()
        found = [tuple(row[name] for name in names) for row in rows(self.fleet, view, query)]
        return [row[0] for row in found] if len(names) == 1 else found

    async def wait_for_rows(self, view, columns, expected, query=""):
        def describe():
            return self.table(view, columns, query)[:20], self.causes, [c.links for c in self.fleet.clusters.values()]

        await eventually(lambda: self.table(view, columns, query) == expected, describe)

    async def wait_for_link(self, scope, state):
        await eventually(lambda: self.stream.clusters and self.cluster.links[scope].state == state)
        return self.cluster.links[scope].reason


@asynccontextmanager
async def running_source(address, *jobs, **options):
    session = Session(Fleet(), [(None, open_source(str(address), SourceOptions(**{"interval_s": 0.02} | options)))])
    session.watch("test", jobs)
    async with session.running():
        yield SourceHarness(session)


async def read_to_end(path, **options):
    async with running_source(path, **options) as watcher:
        await eventually(lambda: watcher.stream.has_ended)
    return watcher
