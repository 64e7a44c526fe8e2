"""Sends events to a relay from a thread, so that a dead or slow one holds up nobody."""

# The thread must import nothing, not even a codec: a fork at that moment would leave the child a held lock.
import encodings.idna
import encodings.utf_8_sig  # noqa: F401
import logging
import os
import threading
from collections.abc import Iterable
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
from jobtop.net.tls import tls_context
from jobtop.net.tokens import find_token
from jobtop.protocol.framing import RawEvent
from jobtop.report.backlog import Backlog
from jobtop.report.sinks import drop_notice
from jobtop.sources.base import SourceOptions
from jobtop.sources.reconnect import HEALTHY_AFTER_S, retry_delay_s

PONG_TIMEOUT_S = 60
EXIT_REPLY_TIMEOUT_S = 2
"""For a relay that does not answer, counted from when it stopped."""
LONGEST_EXIT_S = 10
"""For one that is still taking in a backlog."""

# Outside the program's own logging, where websockets would write the token at the debug level.
_SILENT = logging.Logger(__name__, logging.CRITICAL + 1)


class _ConnectWithoutRedirects(reconnect):
    def process_redirect(self, exc: Exception) -> Exception:
        """Follow no redirects: the user chose the host."""
        return exc


def _connect(relay: WebSocketAddress, options: SourceOptions) -> reconnect:
    route, parts = relay.route(options), urlsplit(relay.uri)
    place: dict[str, Any] = {"address": (route.host, relay.port)}
    if relay.socket_path:
        place = {"unix": True, "path": relay.socket_path}
    return _ConnectWithoutRedirects(
        parts._replace(path=parts.path.rstrip("/").removesuffix("/ingest") + "/ingest").geturl(),
        ssl=tls_context(options.ca_file) if relay.is_secure else None,
        additional_headers=route.headers,
        compression=None,
        proxy=None,
        open_timeout=OPEN_TIMEOUT_S,
        ping_interval=None,
        close_timeout=1,
        logger=_SILENT,
        **place,
    )


class Uplink:
    def __init__(self, address: str, token_file: Path | None, ca_file: Path | None) -> None:
        """Raise ValueError for an address or token that can never work."""
        token, token_file = find_token(token_file, "JOBTOP_INGEST_TOKEN", "JOBTOP_TOKEN")
        self._relay = WebSocketAddress(address)
        self._options = SourceOptions(
            token=token, token_file=_duplicate_descriptor_path(token_file), ca_file=_duplicate_descriptor_path(ca_file)
        )
        self._backlog = Backlog()
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._send_until_closed, name="jobtop.uplink", daemon=True)
        self._attribution: RawEvent = {}
        self._is_closing = False
        self._waiting_since: float | None = None
        self._unconfirmed = 0
        """Exchanges on their way."""
        self._is_confirmed = True
        self._has_unconfirmed_drops = False
        self._reported_drops = 0
        self._failure: str | None = None

    def start(self, who: RawEvent) -> None:
        """`who` holds the job, process and node under which a loss is to be shown."""
        self._attribution = who
        self._thread.start()

    def send(self, events: Iterable[RawEvent]) -> None:
        with self._changed:
            self._backlog.add(events)
            self._changed.notify()

    def count_dropped(self, count: int) -> None:
        with self._changed:
            self._backlog.dropped += count

    def close(self) -> str | None:
        """Send what is left, if the relay is answering. Return what the user should know."""
        with self._changed:
            self._is_closing = True
            self._changed.notify()
        began = monotonic()
        while self._thread.is_alive() and (now := monotonic()) < began + LONGEST_EXIT_S:
            if now > (self._waiting_since or now) + EXIT_REPLY_TIMEOUT_S:
                break
            self._thread.join(0.05)
        with self._changed:
            unsent = len(self._backlog) + max(self._unconfirmed, not self._is_confirmed)
            if not (lost := unsent + self._backlog.dropped):
                return None
            cause = self._failure or ("it did not answer in time" if unsent else "they came faster than it took them")
            verb = "dropped" if self._is_confirmed and not self._has_unconfirmed_drops else "may have dropped"
            return f"{verb} {lost:,} event{'s' * (lost > 1)} for {self._relay.display_address}: {cause}"

    def _send_until_closed(self) -> None:
        failures = 0
        while True:
            is_last_try = self._is_closing
            began = self._waiting_since = monotonic()
            try:
                with _connect(self._relay, self._options) as connection:
                    self._send_backlog(connection)
                return
            except InvalidStatus as refusal:
                self._failure = _explain_refusal(refusal)
            except Exception as error:
                # This thread lives in someone else's program, and must never print a traceback there.
                self._failure = describe_failure(error)
            with self._changed:
                self._waiting_since = None
                # They may have arrived, so to send them again could show them twice.
                self._backlog.dropped += self._unconfirmed
                self._has_unconfirmed_drops |= self._unconfirmed > 0
                self._unconfirmed, self._is_confirmed = 0, True
                self._backlog.requeue_upserts()
                failures = 0 if monotonic() - began > HEALTHY_AFTER_S else failures + 1
                if is_last_try:
                    return
                self._changed.wait_for(lambda: self._is_closing, retry_delay_s(failures))

    def _send_backlog(self, connection: ClientConnection) -> None:
        while True:
            with self._changed:
                self._waiting_since = None
                self._changed.wait_for(lambda: self._backlog or self._is_closing, 1)
                _require_open(connection)
                if untold := self._backlog.dropped - self._reported_drops:
                    self._reported_drops += untold
                    self._backlog.add([{**drop_notice(untold), **self._attribution}])
                frames, is_closing = self._backlog.pop_frames(), self._is_closing
                self._unconfirmed, self._is_confirmed = sum(count for _, count in frames), not frames
                self._waiting_since = monotonic()
            if frames:
                for frame, _ in frames:
                    connection.send(frame, text=True)
                # The answer to a ping shows that all before it has arrived.
                if not connection.ping(ack_on_close=True).wait(PONG_TIMEOUT_S):
                    raise ConnectionError("the relay stopped answering")
                _require_open(connection)
                self._unconfirmed, self._is_confirmed = 0, True
            elif is_closing:
                return


def _duplicate_descriptor_path(path: Path | None) -> Path | None:
    """Return a path that outlasts the inherited descriptors, of which a shell's `<(…)` names one."""
    if path is not None and str(path.parent) in ("/dev/fd", "/proc/self/fd"):
        with suppress(OSError, ValueError):
            return path.with_name(str(os.dup(int(path.name))))
    return path


def _require_open(connection: ClientConnection) -> None:
    if connection.state is not State.OPEN:
        raise ConnectionError(connection.close_reason or "the connection was lost")


def _explain_refusal(refusal: InvalidStatus) -> str:
    status = refusal.response.status_code
    if status in (401, 403):
        return f"refused (HTTP {status}); give the relay's token in JOBTOP_INGEST_TOKEN or JOBTOP_TOKEN"
    words = bytes(refusal.response.body[:200]).decode(errors="replace").strip()
    return f"refused (HTTP {status})" + (f": {words}" if words and words.isprintable() else "")
