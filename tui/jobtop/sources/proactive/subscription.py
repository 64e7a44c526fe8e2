"""The scheduler's websocket."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import orjson
from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from jobtop.model.framing import Unreadable
from jobtop.sources.base import SourceError
from jobtop.sources.network import dial, explain
from jobtop.sources.proactive.api import Api
from jobtop.sources.proactive.messages import Notice, parse_notice

CONFIRM_TIMEOUT_S = 5
"""A subscription that is refused may get only silence."""
MAX_WAITING = 100_000

Heard = tuple[Notice | Unreadable, float]


class Subscription:
    """Reads on while snapshots are fetched, so that pings are answered and each notice is timed as it comes."""

    def __init__(self, login: int, *, is_own_only: bool) -> None:
        self.login = login
        """The number of the login that it belongs to. Its events stop with that session."""
        self.is_own_only = is_own_only
        self.is_confirmed = False
        self.failure: str | None = None
        self._waiting: list[Heard] = []
        self._news = asyncio.Event()

    async def listen(self, connection: ClientConnection) -> None:
        try:
            await connection.send(orjson.dumps({"myEventsOnly": self.is_own_only, "events": []}), text=True)
            while self.failure is None:
                # The heartbeat gets no answer: the server would take any frame for a new subscription.
                self._note(parse_notice(await connection.recv(decode=False)))
        except ConnectionClosed as error:
            self.failure = f"the scheduler's events stopped: {explain(error)}"
        self._news.set()

    async def wait(self, timeout_s: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                await self._news.wait()
        self._news.clear()

    def take(self) -> list[Heard]:
        heard, self._waiting = self._waiting, []
        return heard

    def _note(self, notice: Notice | Unreadable | None) -> None:
        if isinstance(notice, Notice) and notice.action == "ERROR":
            self.failure = f"the scheduler refused its events (HTTP {notice.event})"
        elif len(self._waiting) >= MAX_WAITING:
            self.failure = f"more than the limit of {MAX_WAITING:,} of the scheduler's events were waiting"
        elif notice is not None:
            self._waiting.append((notice, time.time()))
            # An event may overtake the confirmation, and proves as much.
            if isinstance(notice, Notice):
                self.is_confirmed = True
            if self.is_confirmed:
                self._news.set()


@asynccontextmanager
async def subscribed(api: Api) -> AsyncIterator[Subscription]:
    """Subscribe to all users' events, or failing that, to this user's own."""
    for is_own_only in (False, True):
        await api.end_subscribed_session()
        # The websocket checks the session only after the upgrade, and may then say nothing.
        await api.get("/scheduler/status", str)
        session = await api.session()
        subscription = Subscription(api.logins, is_own_only=is_own_only)
        async with await _connect(api, session) as connection:
            api.note_subscription(session)
            listener = asyncio.create_task(subscription.listen(connection))
            try:
                await subscription.wait(CONFIRM_TIMEOUT_S)
                if subscription.is_confirmed:
                    yield subscription
                    return
            finally:
                listener.cancel()
    raise SourceError(subscription.failure or f"the scheduler confirmed no subscription in {CONFIRM_TIMEOUT_S} s")


async def _connect(api: Api, session: str) -> ClientConnection:
    try:
        return await dial(
            f"ws{api.base_url.removeprefix('http')}/scheduler/events",
            # As a header: in the query, the id would reach the server's logs.
            additional_headers={"sessionid": session, "Content-Type": "application/json"},
            ssl=api.tls,
        )
    except InvalidStatus as refusal:
        status = refusal.response.status_code
        raise SourceError(f"the scheduler's websocket answered HTTP {status}; a proxy must let it through") from None
    except (OSError, EOFError, UnicodeError, WebSocketException) as error:
        raise SourceError(explain(error)) from None
