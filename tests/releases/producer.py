"""A source of events on a loopback websocket."""

import json
import socket
import threading
from contextlib import suppress
from http import HTTPStatus

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from tests.releases.release import wait_until


class Producer:
    """Sends `greeting` to each client, then whatever `send` is given. It keeps their requests in `requests`."""

    def __init__(self, *greeting):
        self.greeting = greeting
        self.requests = []
        self.is_down = False
        self._clients = []
        self._server = serve(self._attend, "127.0.0.1", 0, process_request=self._admit)
        self.url = f"ws://127.0.0.1:{self._server.socket.getsockname()[1]}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.go_down()
        self._server.shutdown()

    def send(self, *events):
        for client in wait_until(self._clients.copy):
            client.send(json.dumps(events))

    def go_down(self):
        """Cut every connection, and refuse new ones until `is_down` is cleared."""
        self.is_down = True
        for client in self._clients.copy():
            with suppress(OSError):
                client.socket.shutdown(socket.SHUT_RDWR)

    def _admit(self, connection, _request):
        return connection.respond(HTTPStatus.SERVICE_UNAVAILABLE, "down\n") if self.is_down else None

    def _attend(self, connection):
        connection.send(json.dumps(self.greeting))
        self._clients.append(connection)
        with suppress(ConnectionClosed):
            for message in connection:
                self.requests.append(json.loads(message))
        self._clients.remove(connection)
