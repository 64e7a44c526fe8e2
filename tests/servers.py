"""Real servers on loopback, and the installed command."""

import asyncio
import os
import re
import shutil
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress

import httpx
import orjson
import pytest
from prometheus_client.parser import text_string_to_metric_families
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from tests.terminal import JOBTOP, PATIENCE_S


def installed(program):
    """Return a program's path. Without it the test is skipped, except in CI, where it fails."""
    path = shutil.which(program, path=os.environ["PATH"] + ":/usr/sbin")
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
    return path


class Deflated(bytes):
    """A greeting that is compressed already. A server that is busy compressing a huge one answers no pings."""

    def send_to(self, connection):
        final_compressed_binary, long_length = 0xC2, 127
        connection.socket.sendall(bytes([final_compressed_binary, long_length]) + len(self).to_bytes(8) + self)


class EventServer:
    """Sends each client its `greeting` frames, then whatever the test sends. Keeps what clients send."""

    def __init__(self, **options):
        self.greeting = []
        self.close_code = None
        self.requests = []
        self.clients = []
        self.received = []
        self._server = serve(self._handle, "127.0.0.1", 0, **options)
        self.port = self._server.socket.getsockname()[1]
        self.url = f"ws://127.0.0.1:{self.port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.drop_clients()
        self._server.shutdown()

    def send(self, *events):
        for client in list(self.clients):
            client.send(orjson.dumps(events))

    async def wait_for_messages(self, *messages):
        await eventually(lambda: all(message in self.received for message in messages), lambda: self.received)

    def drop_clients(self):
        for client in list(self.clients):
            with suppress(OSError):
                client.socket.shutdown(socket.SHUT_RDWR)

    def _handle(self, connection):
        self.requests.append(connection.request)
        self.clients.append(connection)
        try:
            with suppress(ConnectionClosed, ConnectionError):
                for frame in self.greeting:
                    if isinstance(frame, Deflated):
                        frame.send_to(connection)
                    else:
                        connection.send(frame if isinstance(frame, str | bytes) else orjson.dumps(frame))
                if self.close_code:
                    connection.close(self.close_code)
                for message in connection:
                    self.received.append(orjson.loads(message))
        finally:
            self.clients.remove(connection)


@contextmanager
def closed_port():
    """Hold a port of our own on which nothing listens."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@contextmanager
def reserved_port():
    """Hold a port for a server that starts later, or restarts. Meanwhile no bind to port 0 is given it.

    The server can bind it if it sets SO_REUSEADDR too, since the holder does not listen.
    """
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


async def eventually(condition, describe=lambda: ""):
    """Wait for a condition, and fail with `describe()` if it never holds."""
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting\n{describe()}"
        await asyncio.sleep(0.01)


def jobtop(*arguments, env=None, **options):
    """Run the installed command to its end."""
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    command = [JOBTOP, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}), timeout=90, **options)


def exported(*arguments, **options):
    """Return the rows of an export that succeeds."""
    done = jobtop("export", *arguments, "--format", "json", **options)
    assert done.returncode == 0, done.stderr
    return orjson.loads(done.stdout)


@contextmanager
def started(*arguments, **options):
    """Start the installed command with pipes for its output, and give its process."""
    command, pipes = [JOBTOP, *map(str, arguments)], {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **{"stdin": subprocess.DEVNULL, **pipes, **options}) as process:
        try:
            yield process
        finally:
            process.kill()


def scrape(served, **headers):
    """Return a relay's answer to a request for its metrics."""
    return httpx.get(served.url.replace("ws", "http", 1) + "/metrics", headers=headers, trust_env=False, timeout=30)


def scraped(served):
    """Return a relay's samples, each by its name and the values of its labels, in the order of their names."""
    samples = (each for family in text_string_to_metric_families(scrape(served).text) for each in family.samples)
    return {(each.name, *(value for _, value in sorted(each.labels.items()))): each.value for each in samples}


@contextmanager
def relay(*arguments, listen="127.0.0.1:0", env=None, cwd=None):
    """Run `jobtop serve`, and give its process, with its `url` and its first line as `banner`."""
    command = [JOBTOP, "serve", *map(str, arguments), "--listen", listen]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | (env or {}), cwd=cwd) as process:
        try:
            process.banner = process.stderr.readline()
            assert "serving on" in process.banner, process.banner
            process.url = re.search(r"serving on (\S+)", process.banner)[1]
            yield process
        finally:
            process.kill()
