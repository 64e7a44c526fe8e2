"""The client end of a producer's websocket, which only sends text, and pings to learn that it has arrived.

It is not the websockets library's, since that and the TLS that it loads take 8 MB, in every rank of a job.
"""

import binascii
import os
import socket
import struct
from contextlib import suppress
from time import monotonic
from typing import Self

from jobtop.net.socket_failures import OPEN_TIMEOUT_S
from jobtop.net.tokens import read_token
from jobtop.report.relay_target import RelayTarget

ANSWER_TIMEOUT_S = 60
_TEXT, _CLOSE, _PING, _PONG = 0x1, 0x8, 0x9, 0xA
_FINAL = _MASKED = 0x80
_LONGEST_SHORT_PAYLOAD = 125
"""The most that a two-byte header describes, and the limit of a control frame: all that a relay sends a producer."""
_NORMAL_CLOSURE = 1000
_MAX_HEAD_BYTES = 2**16
_MAX_BODY_CHARS = 200


class UplinkError(Exception):
    """The relay refused or ended the connection. The message is for the user."""


class UplinkSocket:
    """An open connection (RFC 6455), with no proxy, redirect or extension. One thread uses it."""

    def __init__(self, target: RelayTarget) -> None:
        """Connect, or raise OSError, ValueError or `UplinkError`."""
        host, token = _host_and_token(target)
        self._socket = _connect(target, host)
        self._received = b""
        self._awaited_pong: bytes | None = None
        try:
            self._upgrade(target, token)
        except BaseException:
            self._socket.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if error_type is None:
            with suppress(OSError, UplinkError):
                self._send(_CLOSE, struct.pack("!H", _NORMAL_CLOSURE))
                self._receive(timeout_s=1)
        self._socket.close()

    def send_text(self, data: bytes) -> None:
        """Send one message of UTF-8."""
        self._send(_TEXT, data)

    def confirm(self) -> None:
        """Wait for the answer to a ping, which shows that all that was sent before it has arrived."""
        self._awaited_pong, deadline = os.urandom(4), monotonic() + ANSWER_TIMEOUT_S
        self._send(_PING, self._awaited_pong)
        while self._awaited_pong is not None:
            if not self._receive(max(0, deadline - monotonic())):
                raise UplinkError("the relay stopped answering")
            self._handle_frames()

    def poll(self) -> None:
        """Answer the relay's pings, and raise if it has closed the connection. This does not wait."""
        self._handle_frames()
        if self._receive(timeout_s=0):
            self._handle_frames()

    def _upgrade(self, target: RelayTarget, token: str | None) -> None:
        key = binascii.b2a_base64(os.urandom(16), newline=False).decode()
        lines = [
            f"GET {target.resource} HTTP/1.1",
            f"Host: {target.host_header}",
            "Upgrade: websocket",
            "Connection: Upgrade",
            f"Sec-WebSocket-Key: {key}",
            "Sec-WebSocket-Version: 13",
        ]
        if token:
            lines.append(f"Authorization: Bearer {token}")
        self._socket.sendall("\r\n".join([*lines, "", ""]).encode())
        deadline = monotonic() + OPEN_TIMEOUT_S
        while b"\r\n\r\n" not in self._received and len(self._received) < _MAX_HEAD_BYTES:
            if not self._receive(max(0, deadline - monotonic())):
                raise TimeoutError
        head, _, self._received = self._received.partition(b"\r\n\r\n")
        version, _, rest = head.partition(b" ")
        status = rest[:3]
        if not version.startswith(b"HTTP/") or not status.isdigit():
            raise UplinkError("the server did not answer with HTTP; check the address")
        # Sec-WebSocket-Accept would take a hash. Only a websocket can answer a ping, and nothing counts as sent before.
        if status != b"101":
            raise UplinkError(_describe_refusal(int(status), self._received))

    def _send(self, opcode: int, payload: bytes) -> None:
        size, mask = len(payload), os.urandom(4)
        if size <= _LONGEST_SHORT_PAYLOAD:
            header = struct.pack("!BB", _FINAL | opcode, _MASKED | size)
        elif size < 2**16:
            header = struct.pack("!BBH", _FINAL | opcode, _MASKED | 126, size)
        else:
            header = struct.pack("!BBQ", _FINAL | opcode, _MASKED | 127, size)
        masked = int.from_bytes(payload, "little") ^ int.from_bytes((mask * (size // 4 + 1))[:size], "little")
        self._socket.settimeout(ANSWER_TIMEOUT_S)
        try:
            self._socket.sendall(header + mask + masked.to_bytes(size, "little"))
        except TimeoutError:
            raise UplinkError("the relay stopped answering") from None
        except OSError:
            # The relay may have said why.
            self.poll()
            raise UplinkError("the connection was lost") from None

    def _receive(self, timeout_s: float) -> bool:
        """Read what has come, and return whether anything came in time."""
        # With no timeout at all, a TLS socket would raise an error of its own.
        self._socket.settimeout(max(timeout_s, 1e-6))
        try:
            data = self._socket.recv(_MAX_HEAD_BYTES)
        except TimeoutError:
            return False
        except ConnectionError:
            data = b""
        if not data:
            raise UplinkError("the connection was lost")
        self._received += data
        return True

    def _handle_frames(self) -> None:
        while len(self._received) >= 2:
            opcode, size = self._received[0] & 0x0F, self._received[1]
            if size > _LONGEST_SHORT_PAYLOAD:
                raise UplinkError("the server sends data, so it is not a relay's /ingest; check the address")
            if len(self._received) < 2 + size:
                return
            payload, self._received = self._received[2 : 2 + size], self._received[2 + size :]
            if opcode == _CLOSE:
                raise UplinkError(payload[2:].decode(errors="replace") or "the relay closed the connection")
            if opcode == _PING:
                self._send(_PONG, payload)
            elif opcode == _PONG and payload == self._awaited_pong:
                self._awaited_pong = None


def _host_and_token(target: RelayTarget) -> tuple[str, str | None]:
    """Return the given token, or else the one that this user's relay made, with the exact host that it is for."""
    if token := target.token or (target.token_file and read_token(target.token_file)):
        return target.host, token
    for host, path in target.own_token_files.items():
        if os.access(path, os.R_OK):
            return host, read_token(path)
    return target.host, None


def _connect(target: RelayTarget, host: str) -> socket.socket:
    if target.socket_path is None:
        connection = socket.create_connection((host, target.port), OPEN_TIMEOUT_S)
    else:
        connection = socket.socket(socket.AF_UNIX)
    try:
        if target.socket_path is None:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        else:
            connection.settimeout(OPEN_TIMEOUT_S)
            connection.connect(target.socket_path)
        if target.is_secure:
            from jobtop.net.tls import tls_context

            return tls_context(target.ca_file).wrap_socket(connection, server_hostname=target.host)
    except BaseException:
        connection.close()
        raise
    return connection


def _describe_refusal(status: int, body: bytes) -> str:
    if status in (401, 403):
        return f"refused (HTTP {status}); give the relay's token in JOBTOP_INGEST_TOKEN or JOBTOP_TOKEN"
    text = body[:_MAX_BODY_CHARS].decode(errors="replace").strip()
    return f"refused (HTTP {status})" + (f": {text}" if text and text.isprintable() else "")
