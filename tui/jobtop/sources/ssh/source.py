"""The source for `ssh://`. It reads `jobtop serve --stdio` on the host, and forwards requests to it."""

import asyncio
import time
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing, suppress
from functools import partial
from typing import Any

from msgspec import json

from jobtop.errors import SourceError
from jobtop.net.stdio import Open, Rejected, as_line
from jobtop.protocol.framing import MAX_FRAME_BYTES, Batch, Unreadable, parse_frame
from jobtop.protocol.requests import UNDECODABLE, Refresh, RequestMessage, Watch, name_of
from jobtop.sources.base import Batches, Source, SourceOptions
from jobtop.sources.child import Child
from jobtop.sources.request_handlers import RequestForwarder
from jobtop.sources.server_requests import ServerRequests
from jobtop.sources.ssh.address import SshAddress
from jobtop.sources.ssh.client import SshClient
from jobtop.sources.ssh.login import LoginFailed, describe_lost_link, perform_handshake, terminal_messages
from jobtop.timing.threads import run_in_daemon_thread

SILENCE_S = 30
"""The link is dead after this long with no byte. ssh's own check is not ours to set on a shared connection."""
FAILED_LOGIN_WAIT_S = 600
"""The wait after a `LoginFailed`, since sites ban an address or lock an account after a few in a row."""
RECHECK_S = 5
_MAX_REJECTED_AT_ONCE = 1_000_000


class SshSource(Source, RequestForwarder):
    """Reads any source that the host's jobtop can. Only the first login, which `check` makes, may prompt."""

    has_login = True
    connects_in_check = True
    starts_own_relay = True
    # pipx, uv and `pip --user` install into ~/.local/bin, which ssh's PATH often lacks. Any login shell can run this.
    settings: Mapping[str, Any] = {"command": """sh -c 'PATH="$PATH:$HOME/.local/bin"; exec jobtop "$@"' sh"""}

    def __init__(self, address: str, options: SourceOptions) -> None:
        self._target = SshAddress.parse(address)
        super().__init__(str(self._target), options)
        self._client = SshClient(self._target)
        self._server_requests = ServerRequests(self.requests)
        self._first_login: Child | SourceError | None = None
        """The outcome of `check`, until `read` takes it."""
        self._has_failed_login = False
        self._tried_shared_connection: str | None = None

    @property
    def files(self) -> Sequence[str]:
        return []

    def check(self) -> None:
        if self._first_login is None:
            try:
                self._first_login = self._log_in_first()
            except SourceError as error:
                self._first_login = error
        if isinstance(self._first_login, LoginFailed):
            raise self._first_login

    async def read(self) -> Batches:
        login, self._first_login = self._first_login, None
        try:
            if isinstance(login, SourceError):
                raise login
            if self._has_failed_login:
                await self._wait_for_reason_to_retry()
            self._has_failed_login = False
            ssh = login or await self._log_in_again()
        except LoginFailed:
            self._has_failed_login = True
            raise
        async with ssh, aclosing(self._receive(ssh)) as batches:
            async for batch in batches:
                yield batch
            await asyncio.to_thread(ssh.wait_briefly)
            if ssh.process.returncode != 0:
                raise SourceError(self._explain_end(ssh))

    async def forward_request(self, message: RequestMessage) -> bytes:
        return await self._server_requests.ask(message)

    def _log_in_first(self) -> Child:
        self._client.read_config()
        with terminal_messages() as show_message:
            ssh = self._client.start(self._command(), show_message)
            try:
                self._open(ssh, may_prompt=show_message is not None)
            except BaseException:
                ssh.end()
                raise
        return ssh

    async def _log_in_again(self) -> Child:
        await run_in_daemon_thread(self._client.read_config)
        ssh = self._client.start(self._command(), show_message=None)
        try:
            await run_in_daemon_thread(partial(self._open, ssh, may_prompt=False))
        except BaseException:
            await ssh.aclose()
            raise
        return ssh

    def _command(self) -> str:
        return f"{self.settings['command']} serve --stdio"

    def _open(self, ssh: Child, *, may_prompt: bool) -> None:
        options = self.options
        wanted = Open(
            source=self._target.source,
            interval_s=options.interval_s,
            # A fixed offset prints as UTC+05:30.
            timezone=None if options.timezone is None else str(options.timezone).removeprefix("UTC") or "UTC",
            follows_files=options.follows_files,
            reopens_after_close=options.reopens_after_close,
        )
        opened = perform_handshake(ssh, self._target.host, wanted, may_prompt=may_prompt)
        self.is_live, self.is_finite = opened.is_live, opened.is_finite

    async def _wait_for_reason_to_retry(self) -> None:
        """Wait a long time, or until the user asks for a refresh or opens a shared connection."""
        requests = self.requests
        requests.set_accepted(requests.accepted | {name_of(Refresh)})
        refresh_count, deadline = requests.refresh_count, time.monotonic() + FAILED_LOGIN_WAIT_S
        while requests.refresh_count == refresh_count and time.monotonic() < deadline:
            await asyncio.sleep(RECHECK_S)
            shared = await run_in_daemon_thread(self._client.shared_connection)
            if shared not in (None, self._tried_shared_connection):
                self._tried_shared_connection = shared
                return

    async def _receive(self, ssh: Child) -> Batches:
        """Yield the host's frames as batches, all but the replies, while tasks send the requests."""

        async def send(frame: bytes) -> None:
            if not ssh.stdin.is_closing():
                ssh.stdin.write(as_line(frame))
                with suppress(ConnectionError):
                    await ssh.stdin.drain()

        watched = self.requests.watched_jobs
        await send(json.encode(Watch(list(watched))))
        with self._server_requests.connected(send, has_replies=True):
            self._server_requests.start_notifying(send, watched)
            number = 0
            async with aclosing(self._lines(ssh)) as lines:
                async for line in lines:
                    if line.startswith(b'[{"'):
                        number += 1
                        yield parse_frame(line, number)
                    elif line and not self._server_requests.receive(line) and (rejected := _rejected_events(line)):
                        yield rejected

    async def _lines(self, ssh: Child) -> AsyncGenerator[bytes, None]:
        """Yield whole lines. Any byte shows that the link is alive, however slowly a line comes."""
        unfinished, silent_s = bytearray(), 0.0
        while silent_s < SILENCE_S:
            try:
                # In short waits, so that time spent suspended by Ctrl-Z does not count.
                async with asyncio.timeout(RECHECK_S):
                    block = await ssh.stdout.read(2**18)
            except TimeoutError:
                silent_s += RECHECK_S
                continue
            if not block:
                return
            silent_s = 0
            *ends, rest = block.split(b"\n")
            for end in ends:
                yield bytes(unfinished + end)
                unfinished.clear()
            unfinished += rest
            if len(unfinished) > MAX_FRAME_BYTES:
                raise SourceError(f"{self._target.host} sent a line over the limit of {MAX_FRAME_BYTES:,} bytes")
        raise SourceError(f"no answer from {self._target.host} in {SILENCE_S:g} s")

    def _explain_end(self, ssh: Child) -> str:
        if ssh.process.returncode == 1 and ssh.last_error_line:
            return f"on {self._target.host}: {ssh.last_error_line.removeprefix('jobtop: ')}"
        return describe_lost_link(ssh)


def _rejected_events(line: bytes) -> Batch | None:
    """Return placeholders for the events that a line says were rejected, so that they are counted here too."""
    with suppress(*UNDECODABLE):
        rejected = json.decode(line, type=Rejected)
        placeholders = [Unreadable(rejected.cause)] * min(rejected.times, _MAX_REJECTED_AT_ONCE)
        return Batch(placeholders, rejected.unit, rejected.position)
    return None
