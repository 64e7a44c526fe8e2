"""The sink that sends events to a relay. It works from a thread, so that a dead or slow relay holds up nobody."""

# The thread must import nothing, not even a codec: a fork at that moment would leave the child a held lock.
import encodings.idna
import encodings.utf_8_sig  # noqa: F401
import logging
import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import Any
from urllib.parse import urlsplit

from websockets.exceptions import InvalidStatus
from websockets.protocol import State
from websockets.sync.client import ClientConnection, reconnect

from jobtop.net.addresses import WebSocketAddress
from jobtop.net.failures import OPEN_TIMEOUT_S, describe_failure
from jobtop.net.options import ConnectionOptions
from jobtop.net.tls import tls_context
from jobtop.net.tokens import find_token
from jobtop.report.events import AnyAttribution, PlainEvent, drop_notice
from jobtop.report.sink import Sink
from jobtop.report.uplink_backlog import Backlog
from jobtop.timing.backoff import Backoff

PONG_TIMEOUT_S = 60
EXIT_REPLY_TIMEOUT_S = 2
"""How long an exit waits for a relay that does not answer, counted from when it stopped."""
LONGEST_EXIT_S = 10
"""How long an exit waits for a relay that is still receiving a backlog."""
_IDLE_CHECK_S = 1

# Outside the program's own logging, where websockets would write the token at the debug level.
_SILENT_LOGGER = logging.Logger(__name__, logging.CRITICAL + 1)


class Uplink(Sink):
    """A producer's connection to a relay's /ingest. It reconnects with backoff, while events wait in a `Backlog`."""

    def __init__(self, address: str, token_file: Path | None, ca_file: Path | None) -> None:
        """Raise ValueError for an address or token that can never work."""
        token, token_file = find_token(token_file, "JOBTOP_INGEST_TOKEN", "JOBTOP_TOKEN")
        self._relay = WebSocketAddress(address)
        self._options = ConnectionOptions(
            token=token, token_file=_duplicate_descriptor_path(token_file), ca_file=_duplicate_descriptor_path(ca_file)
        )
        self._backlog = Backlog()
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._send_until_closed, name="jobtop.uplink", daemon=True)
        self._is_closing = False
        self._waiting_since: float | None = None
        """When the thread began to wait for the relay, if it is waiting."""
        self._unconfirmed_exchanges = 0
        self._is_confirmed = True
        """Whether the relay is known to have received all that was sent."""
        self._has_unconfirmed_drops = False
        self._reported_drops = 0
        self._failure: str | None = None

    def start(self, attribution: AnyAttribution) -> None:
        super().start(attribution)
        self._thread.start()

    def send(self, events: Sequence[PlainEvent]) -> None:
        with self._changed:
            self._backlog.add(events)
            self._changed.notify()

    def count_dropped(self, count: int) -> None:
        with self._changed:
            self._backlog.dropped += count

    def close(self) -> str | None:
        with self._changed:
            self._is_closing = True
            self._changed.notify()
        deadline = monotonic() + LONGEST_EXIT_S
        while self._thread.is_alive() and (now := monotonic()) < deadline:
            if now > (self._waiting_since or now) + EXIT_REPLY_TIMEOUT_S:
                break
            self._thread.join(0.05)
        with self._changed:
            return self._describe_loss()

    def _describe_loss(self) -> str | None:
        unsent = len(self._backlog)
        if not self._is_confirmed:
            # A frame of upserts counts as one event.
            unsent += max(1, self._unconfirmed_exchanges)
        lost = unsent + self._backlog.dropped
        if not lost:
            return None
        cause = self._failure or ("it did not answer in time" if unsent else "they came faster than it took them")
        verb = "dropped" if self._is_confirmed and not self._has_unconfirmed_drops else "may have dropped"
        noun = "event" if lost == 1 else "events"
        return f"{verb} {lost:,} {noun} for {self._relay.display_address}: {cause}"

    def _send_until_closed(self) -> None:
        backoff = Backoff()
        while True:
            is_last_try = self._is_closing
            began = self._waiting_since = monotonic()
            try:
                with _connect(self._relay, self._options) as connection:
                    self._send_backlog(connection)
                return
            except InvalidStatus as refusal:
                self._failure = _describe_refusal(refusal)
            except Exception as error:
                # This thread lives in someone else's program, and must never print a traceback there.
                self._failure = describe_failure(error)
            with self._changed:
                self._waiting_since = None
                self._drop_unconfirmed()
                self._backlog.requeue_upserts()
                if is_last_try:
                    return
                self._changed.wait_for(lambda: self._is_closing, backoff.reconnect_delay_s(monotonic() - began))

    def _drop_unconfirmed(self) -> None:
        """Drop the exchanges that were on their way. They may have arrived, so a retry could show them twice."""
        if self._unconfirmed_exchanges:
            self._backlog.dropped += self._unconfirmed_exchanges
            self._has_unconfirmed_drops = True
        self._unconfirmed_exchanges, self._is_confirmed = 0, True

    def _send_backlog(self, connection: ClientConnection) -> None:
        """Send events as they come. Return once the uplink is closing and the relay has received them all."""
        while True:
            with self._changed:
                self._waiting_since = None
                self._changed.wait_for(lambda: self._backlog or self._is_closing, _IDLE_CHECK_S)
                _require_open(connection)
                if new_drops := self._backlog.dropped - self._reported_drops:
                    self._reported_drops += new_drops
                    self._backlog.add([drop_notice(new_drops, self._attribution)])
                frames, is_closing = self._backlog.pop_frames(), self._is_closing
                self._unconfirmed_exchanges = sum(frame.exchanges for frame in frames)
                self._is_confirmed = not frames
                self._waiting_since = monotonic()
            if frames:
                for frame in frames:
                    connection.send(frame.data, text=True)
                # The answer to a ping shows that all before it has arrived.
                if not connection.ping(ack_on_close=True).wait(PONG_TIMEOUT_S):
                    raise ConnectionError("the relay stopped answering")
                _require_open(connection)
                self._unconfirmed_exchanges, self._is_confirmed = 0, True
            elif is_closing:
                return


class _ConnectWithoutRedirects(reconnect):
    def process_redirect(self, exc: Exception) -> Exception:
        """Follow no redirects: the user chose the host."""
        return exc


def _connect(relay: WebSocketAddress, options: ConnectionOptions) -> reconnect:
    route, url = relay.route(options), urlsplit(relay.uri)
    endpoint: dict[str, Any] = {"address": (route.host, relay.port)}
    if relay.socket_path:
        endpoint = {"unix": True, "path": relay.socket_path}
    return _ConnectWithoutRedirects(
        url._replace(path=url.path.rstrip("/").removesuffix("/ingest") + "/ingest").geturl(),
        ssl=tls_context(options.ca_file) if relay.is_secure else None,
        additional_headers=route.headers,
        compression=None,
        proxy=None,
        open_timeout=OPEN_TIMEOUT_S,
        ping_interval=None,
        close_timeout=1,
        logger=_SILENT_LOGGER,
        **endpoint,
    )


def _duplicate_descriptor_path(path: Path | None) -> Path | None:
    """Return a path that outlasts the inherited descriptors, of which a shell's `<(…)` names one."""
    if path is not None and str(path.parent) in ("/dev/fd", "/proc/self/fd"):
        with suppress(OSError, ValueError):
            return path.with_name(str(os.dup(int(path.name))))
    return path


def _require_open(connection: ClientConnection) -> None:
    if connection.state is not State.OPEN:
        raise ConnectionError(connection.close_reason or "the connection was lost")


def _describe_refusal(refusal: InvalidStatus) -> str:
    status = refusal.response.status_code
    if status in (401, 403):
        return f"refused (HTTP {status}); give the relay's token in JOBTOP_INGEST_TOKEN or JOBTOP_TOKEN"
    body = bytes(refusal.response.body[:200]).decode(errors="replace").strip()
    return f"refused (HTTP {status})" + (f": {body}" if body and body.isprintable() else "")
