"""Reads a message as JSON, and shortens one for display."""

import json
import re
from itertools import islice

from jobtop.protocol.framing import BOM

MAX_MESSAGE_BYTES = 8 * 2**20
"""The largest message that is parsed here. A map itself takes larger ones."""
_EXAMPLE_CHARS = 900
_TEXT_CHARS = 100
_ITEMS = 30
_NOT_SPACE = re.compile(r"\S")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def parse_message(message: bytes) -> list[object]:
    """Return the JSON values in a message, with every digit of their integers, or raise ValueError."""
    if len(message) > MAX_MESSAGE_BYTES:
        raise ValueError(f"over {MAX_MESSAGE_BYTES // 2**20} MiB, which is too large to look into")
    text = message.removeprefix(BOM).decode(errors="replace")
    values, position = [], 0
    has_surrogates = _SURROGATE.search(text)
    try:
        while start := _NOT_SPACE.search(text, position):
            value, position = json.JSONDecoder().raw_decode(text, start.start())
            if has_surrogates:
                # Half of a pair has no spelling in a jq program.
                value = json.loads(as_json(value).encode(errors="replace"))
            values.append(value)

    except (ValueError, RecursionError):
        raise ValueError("not JSON") from None
    return values


def as_json(value: object) -> str:
    """Return a value as one line of JSON."""
    try:
        return json.dumps(value, ensure_ascii=False)
    except RecursionError:
        return '"(nested too deep to show)"'


def abridge(value: object) -> str:
    """Return a value as a few lines' worth of JSON. What is deepest is left out first, so that the outline stays."""
    for depth in range(6, 0, -1):
        if len(text := _outline(value, depth)) <= _EXAMPLE_CHARS:
            break
    return cut(text, _EXAMPLE_CHARS)


def cut(text: str, limit: int = _EXAMPLE_CHARS) -> str:
    """Cut a text to a length, with an ellipsis if anything was cut."""
    return text if len(text) <= limit else text[: limit - 1] + "…"


def _outline(value: object, depth: int) -> str:
    if not (value and isinstance(value, dict | list)):
        return as_json(cut(value, _TEXT_CHARS) if isinstance(value, str) else value)
    if isinstance(value, dict):
        opening, closing = "{}"
        parts = (f"{_outline(name, 0)}: {_outline(item, depth - 1)}" for name, item in value.items())
    else:
        opening, closing = "[]"
        parts = (_outline(item, depth - 1) for item in value)
    shown = list(islice(parts, _ITEMS if depth else 0))
    return opening + ", ".join(shown + ["…"] * (len(shown) < len(value))) + closing
