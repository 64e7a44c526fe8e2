"""The viewer's side of a connection to a server of events: passes a source's requests on to that server."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from msgspec import json
from websockets.exceptions import ConnectionClosed

from jobtop.net.request_matching import RequestClient, Send
from jobtop.protocol.requests import Refresh, RequestError, RequestMessage, Watch, name_of
from jobtop.sources.poll_requests import PollRequests


class ServerRequests:
    """Sends one source's requests over whichever connection it has at present."""

    def __init__(self, poll_requests: PollRequests) -> None:
        self._poll_requests = poll_requests
        self._is_connected = False
        self._client: RequestClient | None = None
        """Set while connected to a server that offers requests."""
        self._senders: list[asyncio.Task[None]] = []

    @contextmanager
    def connected(self, send: Send, *, has_replies: bool) -> Iterator[None]:
        """Use a connection for the length of a `with` block. `has_replies` says that its server offers requests."""
        self._is_connected = True
        if has_replies:
            self._client = RequestClient()
            self._senders.append(asyncio.create_task(self._client.send_forever(send)))
        try:
            yield
        finally:
            while self._senders:
                self._senders.pop().cancel()
            if self._client is not None:
                self._client.close()
            self._is_connected, self._client = False, None

    def start_notifying(self, send: Send, sent_jobs: tuple[str, ...] = ()) -> None:
        """From now on, send `watch` and `refresh` too. `sent_jobs` are those that the server watches already."""
        self._senders.append(asyncio.create_task(self._notify_forever(send, sent_jobs)))

    def receive(self, frame: bytes) -> bool:
        """Deliver a frame if it is a reply, and return whether it was."""
        return self._client is not None and self._client.receive(frame)

    async def ask(self, message: RequestMessage) -> bytes:
        """Return the server's encoded reply, or raise `RequestError`."""
        if not self._is_connected:
            raise RequestError("unavailable", "not connected to the source")
        if self._client is None:
            raise RequestError("not_supported", "a server or older relay on the way does not support requests")
        return await self._client.ask(message)

    async def _notify_forever(self, send: Send, sent_jobs: tuple[str, ...]) -> None:
        """Keep the server up to date with the watched jobs, and pass on refreshes, as far as it accepts them."""
        requests = self._poll_requests
        sent_refresh_count = requests.refresh_count
        with suppress(ConnectionClosed):
            while True:
                if name_of(Watch) in requests.accepted and sent_jobs != requests.watched_jobs:
                    sent_jobs = requests.watched_jobs
                    await send(json.encode(Watch(list(sent_jobs))))
                if name_of(Refresh) in requests.accepted and sent_refresh_count != requests.refresh_count:
                    sent_refresh_count = requests.refresh_count
                    await send(json.encode(Refresh()))
                await requests.until_changed()
