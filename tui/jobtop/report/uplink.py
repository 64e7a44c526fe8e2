"""The sink that sends events to a relay. It works from a thread, so that a dead or slow relay holds up nobody."""

# The thread must import nothing, not even a codec: a fork at that moment would leave the child a held lock.
import encodings.idna
import encodings.utf_8_sig  # noqa: F401
import threading
from collections.abc import Sequence
from time import monotonic

from jobtop.net.socket_failures import describe_socket_failure
from jobtop.report.events import AnyAttribution, PlainEvent, drop_notice
from jobtop.report.relay_target import RelayTarget
from jobtop.report.sink import Sink
from jobtop.report.uplink_backlog import Backlog
from jobtop.report.uplink_socket import UplinkSocket
from jobtop.timing.backoff import Backoff

EXIT_REPLY_TIMEOUT_S = 2
"""How long an exit waits for a relay that does not answer, counted from when it stopped."""
LONGEST_EXIT_S = 10
"""How long an exit waits for a relay that is still receiving a backlog."""
_IDLE_CHECK_S = 1


class Uplink(Sink):
    """A producer's connection to a relay's /ingest. It reconnects with backoff, while events wait in a `Backlog`."""

    def __init__(self, target: RelayTarget) -> None:
        if target.is_secure:
            import jobtop.net.tls  # noqa: F401 (for the thread)
        self._target = target.with_own_descriptors()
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
        cause = self._failure or (
            "it did not answer in time" if unsent else "they came faster than it could receive them"
        )
        verb = "dropped" if self._is_confirmed and not self._has_unconfirmed_drops else "may have dropped"
        noun = "event" if lost == 1 else "events"
        return f"{verb} {lost:,} {noun} for {self._target.display_address}: {cause}"

    def _send_until_closed(self) -> None:
        backoff = Backoff()
        while True:
            is_last_try = self._is_closing
            began = self._waiting_since = monotonic()
            try:
                with UplinkSocket(self._target) as connection:
                    self._send_backlog(connection)
                return
            except Exception as error:
                # This thread lives in someone else's program, and must never print a traceback there.
                self._failure = describe_socket_failure(error)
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

    def _send_backlog(self, connection: UplinkSocket) -> None:
        """Send events as they come. Return once the uplink is closing and the relay has received them all."""
        while True:
            with self._changed:
                self._waiting_since = None
                self._changed.wait_for(lambda: self._backlog or self._is_closing, _IDLE_CHECK_S)
            connection.poll()
            with self._changed:
                if new_drops := self._backlog.dropped - self._reported_drops:
                    self._reported_drops += new_drops
                    self._backlog.add([drop_notice(new_drops, self._attribution)])
                frames, is_closing = self._backlog.pop_frames(), self._is_closing
                self._unconfirmed_exchanges = sum(frame.exchanges for frame in frames)
                self._is_confirmed = not frames
                self._waiting_since = monotonic()
            if frames:
                for frame in frames:
                    connection.send_text(frame.data)
                connection.confirm()
                self._unconfirmed_exchanges, self._is_confirmed = 0, True
            elif is_closing:
                return
