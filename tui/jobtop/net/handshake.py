"""What a websocket's server may need before it sends anything: headers, a subprotocol and opening messages."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from msgspec import Struct

MAX_VALUE_CHARS = 2**20
_MIN_SECRET_CHARS = 8
"""A shorter secret is not searched for, since it would be found in other words."""
_HTTP_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_RESERVED_HEADER = re.compile(r"host|upgrade|connection|sec-websocket-.*", re.IGNORECASE)
_SECRET_NAME = r"(?:token|key|secret|passw|auth|cookie|credential)"


class TextValue(Struct, frozen=True, kw_only=True):
    """A header's value or a message. It is written out, or it is a secret in a file or in a variable."""

    text: str | None = None
    file: Path | None = None
    variable: str | None = None

    @property
    def is_secret(self) -> bool:
        """Whether it is kept in a file or a variable."""
        return self.text is None

    def __repr__(self) -> str:
        """Say where it is, and never what it is: people write secrets into their config too."""
        return f"in {self.file or f'${self.variable}'}" if self.is_secret else "set"

    def read(self) -> str:
        """Return the text as it is now, so that a secret can change. Raise ValueError, which does not quote it."""
        text = self.text if self.variable is None else os.environ.get(self.variable)
        if self.file is not None:
            try:
                with self.file.open(encoding="utf-8-sig", errors="surrogateescape") as file:
                    text = file.read(MAX_VALUE_CHARS + 1)
            except OSError as error:
                raise ValueError(f"cannot read {self.file}: {error.strerror}") from None
        origin = self.file or (f"the variable {self.variable}" if self.variable else "the text")
        if text is None or not text.strip():
            raise ValueError(f"{origin} is {'not set' if text is None else 'empty'}")
        if len(text) > MAX_VALUE_CHARS:
            raise ValueError(f"{origin} is over the limit of {MAX_VALUE_CHARS:,} characters")
        if re.search("[\ud800-\udfff]", text):
            raise ValueError(f"{origin} is not UTF-8; save it as that")
        return text.strip() if self.is_secret else text


class Handshake(Struct, frozen=True, kw_only=True):
    """The user's settings for opening a websocket."""

    headers: Mapping[str, TextValue] = {}
    subprotocol: str | None = None
    send: tuple[TextValue, ...] = ()
    """Sent in order, on each connection."""

    @property
    def has_secret(self) -> bool:
        """Whether any value comes from a file or a variable."""
        return any(value.is_secret for value in (*self.headers.values(), *self.send))

    def overridden_by(self, other: "Handshake") -> "Handshake":
        """Return these settings with another's over them. Headers are replaced one by one, and messages all at once."""
        replaced = {name.lower() for name in other.headers}
        kept = {name: value for name, value in self.headers.items() if name.lower() not in replaced}
        return Handshake(
            headers={**kept, **other.headers},
            subprotocol=other.subprotocol or self.subprotocol,
            send=other.send or self.send,
        )

    def read_headers(self) -> dict[str, str]:
        """Return the headers as they are now, or raise ValueError."""
        headers = {name: value.read().strip() for name, value in self.headers.items()}
        for name, text in headers.items():
            if not (text.isascii() and text.isprintable()):
                raise ValueError(f"the value of the header {name} must be one line of ASCII")
        return headers

    def read_messages(self) -> list[str]:
        """Return the opening messages as they are now, or raise ValueError."""
        return [value.read() for value in self.send]

    def read_secrets(self) -> Iterator[str]:
        """Yield the parts of the values that a server might quote back, and that must go no further."""
        for name, value in self.headers.items():
            if value.is_secret or _is_secret_name(name):
                # "Bearer" is no secret.
                yield value.read().split()[-1]
        for value in self.send:
            if value.is_secret:
                yield value.read()
            yield from _secrets_in_message(value.read())


class Redactor:
    """Replaces secrets in what a server sends. A server may quote a key that it refuses, or echo a message."""

    def __init__(self, secrets: Iterable[str]) -> None:
        long_enough = {secret.encode() for secret in secrets if len(secret) >= _MIN_SECRET_CHARS}
        self._secrets = sorted(long_enough, key=len, reverse=True)

    def redact(self, data: bytes) -> bytes:
        """Return the data without the secrets."""
        for secret in self._secrets:
            data = data.replace(secret, b"[secret]")
        return data


def _is_secret_name(name: str) -> bool:
    """Whether a header's name says that its value is a secret."""
    return bool(re.search(_SECRET_NAME, name, re.IGNORECASE))


def _secrets_in_message(text: str) -> list[str]:
    """Return the texts in a JSON message whose keys say that they are secrets."""
    return re.findall(rf'"[^"]{{0,40}}{_SECRET_NAME}[^"]{{0,40}}"\s*:\s*"([^"]+)"', text, re.IGNORECASE)


def parse_header_name(name: str) -> str:
    """Return a header's name, or raise ValueError if it is none, or is one that the websocket itself sets."""
    if not _HTTP_TOKEN.fullmatch(name):
        raise ValueError("a header's name is letters, digits and -")
    if _RESERVED_HEADER.fullmatch(name):
        hint = "; give a subprotocol in its place" if name.lower() == "sec-websocket-protocol" else ""
        raise ValueError(f"jobtop sets the header {name} itself{hint}")
    return name


def parse_subprotocol(name: str) -> str:
    """Return a subprotocol's name, or raise ValueError."""
    if not _HTTP_TOKEN.fullmatch(name):
        raise ValueError("expected one subprotocol, with no space, comma or slash")
    return name
