"""Parses a foreign message as JSON."""

import json
import re

from jobtop.map_tools.examples import as_json
from jobtop.protocol.framing import BOM

MAX_MESSAGE_BYTES = 8 * 2**20
"""The largest message that is parsed here. A map itself takes larger ones."""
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
