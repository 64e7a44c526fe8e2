"""What a websocket's server may need before it sends anything: headers, a subprotocol and opening messages."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec import Struct

MAX_VALUE_CHARS = 2**20
_HTTP_TOKEN = r"(?a)[\w!#$%&'*+.^`|~-]+"
_RESERVED_HEADER = r"(?i)host|upgrade|connection|sec-websocket-.*"
_SECRET_NAME = r"(?i)token|secret|passw|auth(?!or(?!i))|cookie|credential|jwt|(?:^|api|access|app|private).?key"
"""Matches `api_key` and `authorization`, but not `routing_key` or `author`, whose values the messages may need."""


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
            if value.is_secret or re.search(_SECRET_NAME, name) or name.lower().endswith("key"):
                # Each cookie's value, or what follows a scheme such as "Bearer".
                for part in value.read().split(";"):
                    yield from part.split()[-1:]
                    yield part.partition("=")[2].strip()
        for value in self.send:
            text = value.read()
            if value.is_secret:
                yield text
            for name, item in re.findall(r'"([^"]{1,80})"\s*:\s*"((?:[^"\\]|\\.)+)"', text):
                if re.search(_SECRET_NAME, name) or (value.is_secret and name.lower().endswith("key")):
                    yield item


def parse_header_name(name: str) -> str:
    """Return a header's name, or raise ValueError if it is none, or is one that the websocket itself sets."""
    if not re.fullmatch(_HTTP_TOKEN, name):
        raise ValueError("a header's name is letters, digits and -")
    if re.fullmatch(_RESERVED_HEADER, name):
        hint = "; give a subprotocol in its place" if name.lower() == "sec-websocket-protocol" else ""
        raise ValueError(f"jobtop sets the header {name} itself{hint}")
    return name


def parse_subprotocol(name: str) -> str:
    """Return a subprotocol's name, or raise ValueError."""
    if not re.fullmatch(_HTTP_TOKEN, name):
        raise ValueError("expected one subprotocol, with no space, comma or slash")
    return name
