"""Subscribes to the scheduler's notifications, over its websocket."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import orjson
from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from jobtop.errors import SourceError
from jobtop.net.failures import describe_failure
from jobtop.net.websocket import open_websocket
from jobtop.protocol.framing import Unreadable
from jobtop.sources.proactive.client.messages import SchedulerNotification, parse_notification
from jobtop.sources.proactive.client.rest import RestClient

CONFIRM_TIMEOUT_S = 5
"""How long to wait for a confirmation. A subscription that is refused may get no answer."""
MAX_WAITING = 100_000

Received = tuple[SchedulerNotification | Unreadable, float]
"""A notification, and when it arrived in epoch seconds."""


class Subscription:
    """Queues the notifications from one websocket.

    It keeps reading while lists are fetched, so that pings are answered and each notification is timed as it arrives.
    """

    def __init__(self, login_number: int, *, is_own_only: bool) -> None:
        self.login_number = login_number
        """The number of the login that it belongs to. Its events stop with that session."""
        self.is_own_only = is_own_only
        self.is_confirmed = False
        self.failure: str | None = None
        self._waiting: list[Received] = []
        self._has_received = asyncio.Event()

    async def listen(self, connection: ClientConnection) -> None:
        """Ask for notifications and queue them, until `failure` is set."""
        try:
            await connection.send(orjson.dumps({"myEventsOnly": self.is_own_only, "events": []}), text=True)
            while self.failure is None:
                # The heartbeat gets no answer: the server would read any frame as a new subscription.
                self._handle(parse_notification(await connection.recv(decode=False)))
        except ConnectionClosed as error:
            self.failure = f"the scheduler's events stopped: {describe_failure(error)}"
        self._has_received.set()

    async def wait(self, timeout_s: float) -> None:
        """Wait for a notification or a failure, for at most `timeout_s`."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                await self._has_received.wait()
        self._has_received.clear()

    def pop_received(self) -> list[Received]:
        """Return the queued notifications, and empty the queue."""
        received, self._waiting = self._waiting, []
        return received

    def _handle(self, notification: SchedulerNotification | Unreadable | None) -> None:
        if isinstance(notification, SchedulerNotification) and notification.action == "ERROR":
            self.failure = f"the scheduler refused its events (HTTP {notification.event})"
        elif len(self._waiting) >= MAX_WAITING:
            self.failure = f"more than the limit of {MAX_WAITING:,} of the scheduler's events were waiting"
        elif notification is not None:
            self._waiting.append((notification, time.time()))
            # An event may overtake the confirmation, and proves as much.
            if isinstance(notification, SchedulerNotification):
                self.is_confirmed = True
            if self.is_confirmed:
                self._has_received.set()


@asynccontextmanager
async def subscribe(api: RestClient) -> AsyncIterator[Subscription]:
    """Subscribe to all users' events, or failing that, to this user's own."""
    for is_own_only in (False, True):
        await api.end_subscribed_session()
        # The websocket checks the session only after the upgrade, and may then send nothing.
        await api.get("/scheduler/status", str)
        session = await api.session()
        subscription = Subscription(api.login_count, is_own_only=is_own_only)
        async with await _connect(api, session) as connection:
            api.mark_subscribed(session)
            listener = asyncio.create_task(subscription.listen(connection))
            try:
                await subscription.wait(CONFIRM_TIMEOUT_S)
                if subscription.is_confirmed:
                    yield subscription
                    return
            finally:
                listener.cancel()
    raise SourceError(subscription.failure or f"the scheduler confirmed no subscription in {CONFIRM_TIMEOUT_S} s")


async def _connect(api: RestClient, session: str) -> ClientConnection:
    try:
        return await open_websocket(
            f"ws{api.base_url.removeprefix('http')}/scheduler/events",
            # As a header: in the query, the id would reach the server's logs.
            additional_headers={"sessionid": session, "Content-Type": "application/json"},
            ssl=api.tls,
        )
    except InvalidStatus as refusal:
        status = refusal.response.status_code
        raise SourceError(f"the scheduler's websocket answered HTTP {status}; a proxy must let it through") from None
    except (OSError, EOFError, UnicodeError, WebSocketException) as error:
        raise SourceError(describe_failure(error)) from None
