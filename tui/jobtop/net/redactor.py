"""Removes known secrets from what a server sends."""

import re
from collections.abc import Iterable

_MIN_SECRET_CHARS = 8
"""A shorter secret is not searched for, since it would be found in other words."""


class Redactor:
    """Replaces secrets in what a server sends. A server may quote a key that it refuses, or echo a message."""

    def __init__(self, secrets: Iterable[str]) -> None:
        long_enough = {secret for secret in secrets if len(secret) >= _MIN_SECRET_CHARS}
        self._searches = [
            (max(re.split(rb"[^\w-]", secret.encode()), key=len), _in_any_spelling(secret))
            for secret in sorted(long_enough, key=len, reverse=True)
        ]
        """For each secret: its longest part that JSON never escapes, which is quick to look for, and its pattern."""

    def redact(self, data: bytes) -> bytes:
        """Return the data without the secrets."""
        for plain_part, pattern in self._searches:
            if plain_part in data:
                data = re.sub(pattern, b"[secret]", data)
        return data


def _in_any_spelling(text: str) -> bytes:
    """Return a pattern for a text, with or without JSON's escapes. Servers escape base64's `/`, `+` and `=` too."""

    def spellings(found: re.Match[str]) -> str:
        return rf"(?:\\?{re.escape(found[0])}|(?i:\\u{ord(found[0]):04x}))"

    return re.sub(r"[^\w-]", spellings, text, flags=re.ASCII).encode()
