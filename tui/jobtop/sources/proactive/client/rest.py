"""ProActive's REST API, and the one login that all requests share."""

import asyncio
import re
import ssl
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from threading import Thread
from typing import TypeVar

import httpx

from jobtop.errors import SourceError
from jobtop.net.http import HttpResponse, Site, decode_json, fetch, http_client
from jobtop.net.passwords import read_password
from jobtop.net.tls import tls_context
from jobtop.sources.base import SourceOptions
from jobtop.sources.proactive.client.errors import (
    SERVICE_NAMES,
    RestError,
    down_error,
    is_service_down,
    is_wrong_password,
)

T = TypeVar("T")
WRONG_PASSWORD_RETRY_S = 900
"""Directories lock an account after a few wrong tries, so the same password is not soon sent again."""
LOG_OUT_TIMEOUT_S = 2
_NEW_LOGIN_S = 10
"""A login this new that has never been accepted has not expired, and another would fare no better."""
_LOG_OUT_REQUESTS = {"scheduler": ("PUT", "/scheduler/disconnect"), "rm": ("POST", "/rm/disconnect")}


class RestClient:
    """Makes REST requests with one shared session. Keep one across reconnections: it remembers a wrong password."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self.base_url = site.origin + site.path.removesuffix("/rest") + "/rest"
        self.tls: ssl.SSLContext | None = None
        self.login_count = 0
        self._session: str | None = None
        self._subscribed_session: str | None = None
        self._service = "scheduler"
        """The one that was logged in to, and so must be logged out of."""
        self._logged_in_at = 0.0
        self._accepted_by: set[str] = set()
        self._wrong_password: tuple[str, float] | None = None
        """The password that was refused, and when it may be sent again."""
        self._lock = asyncio.Lock()

    @asynccontextmanager
    async def logged_in(self, options: SourceOptions) -> AsyncIterator[None]:
        """Log in for the length of the block, and log out after it."""
        self._options = options
        self.tls = tls_context(options.ca_file) if self.site.is_secure else None
        async with http_client(self.base_url, self.tls) as self._client:
            try:
                await self.session()
                yield
            finally:
                await self._log_out()

    async def session(self) -> str:
        """Return the session id, logging in first if there is none."""
        async with self._lock:
            if self._session is None:
                self._session = await self._log_in()
                self.login_count += 1
                self._logged_in_at, self._accepted_by = time.monotonic(), set()
            return self._session

    def mark_subscribed(self, session: str) -> None:
        """Record that a websocket was opened with this session; see `end_subscribed_session`."""
        self._subscribed_session = session

    async def end_subscribed_session(self) -> None:
        """Log out of a session that has had a socket, so that the next socket gets a new one.

        A session has one listener, which the server removes when any of its sockets closes, however late.
        """
        if self._session == self._subscribed_session:
            await self._log_out()

    async def get(self, path: str, kind: type[T], headers: dict[str, str] | None = None, **params: object) -> T:
        """Return a GET's response as `kind`, or raise `SourceError`.

        If the session has expired it logs in again, and `login_count` then changes.
        """
        service = path.split("/")[1]
        for is_retry in (False, True):
            session = await self.session()
            headers = {**(headers or {}), "sessionid": session}
            response = await fetch(self._client, "GET", path, headers=headers, params=params)
            if response.status != 401 or is_retry:
                break
            if session == self._session:
                if service not in self._accepted_by and time.monotonic() - self._logged_in_at < _NEW_LOGIN_S:
                    raise SourceError(f"{SERVICE_NAMES[service]} does not accept the login (HTTP 401); is it running?")
                # The other service may still hold the session.
                await self._log_out()
        if response.status != 200:
            raise down_error([service]) if is_service_down(response) else RestError(service, response.status)
        self._accepted_by.add(service)
        return decode_json(response.body, kind, f"ProActive's {path}")

    async def _log_in(self) -> str:
        """Return a new session id. A password that was refused is not sent again for `WRONG_PASSWORD_RETRY_S`."""
        password = read_password(self._options)
        if not self._was_refused_recently(password):
            response = await self._send_log_in(password)
            if not is_wrong_password(response):
                return _parse_session_id(response)
            self._wrong_password = (password, time.monotonic() + WRONG_PASSWORD_RETRY_S)
        raise SourceError(f"wrong password, or no user {self.site.user}; correct it and start again", "forbidden")

    def _was_refused_recently(self, password: str) -> bool:
        if self._wrong_password is None:
            return False
        wrong_password, retry_at = self._wrong_password
        return password == wrong_password and time.monotonic() <= retry_at

    async def _send_log_in(self, password: str) -> HttpResponse:
        """Try each service until one accepts or refuses the password.

        Either logs in to both, and either may be down or not installed.
        """
        down = []
        for service in SERVICE_NAMES:
            self._service = service
            form = {"username": self.site.user, "password": password}
            response = await fetch(self._client, "POST", f"/{service}/login", data=form)
            if response.status == 200 or is_wrong_password(response):
                return response
            if is_service_down(response):
                down.append(service)
        if down:
            raise down_error(down)
        return response

    async def _log_out(self) -> None:
        session, self._session = self._session, None
        if session is not None:
            # At exit a task may be cancelled twice, which would cut a request short. Python waits for a thread.
            thread = Thread(target=self._send_log_out, args=[session, *_LOG_OUT_REQUESTS[self._service]], daemon=False)
            thread.start()
            await asyncio.to_thread(thread.join)

    def _send_log_out(self, session: str, method: str, path: str) -> None:
        tls = self.tls or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        with (
            suppress(httpx.HTTPError, OSError),
            httpx.Client(verify=tls, timeout=LOG_OUT_TIMEOUT_S, trust_env=False) as client,
            client.stream(method, self.base_url + path, headers={"sessionid": session}),
        ):
            pass


def _parse_session_id(response: HttpResponse) -> str:
    if response.status == 403:
        raise SourceError("this user may not log in (HTTP 403)", "forbidden")
    if response.status != 200:
        raise SourceError(f"the login answered HTTP {response.status}; check that ProActive is running at this address")
    if not re.fullmatch(rb"[!-;=?-~]{1,4096}", session := response.body.strip()):
        raise SourceError("the login did not answer with a session id; check the address")
    return session.decode()
