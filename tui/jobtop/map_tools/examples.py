"""Writes a message as JSON for display, whole or shortened."""

import json
from itertools import islice

_EXAMPLE_CHARS = 900
_TEXT_CHARS = 100
_ITEMS = 30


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
        opening, closing = "{", "}"
        items = (f"{_outline(name, 0)}: {_outline(item, depth - 1)}" for name, item in value.items())
    else:
        opening, closing = "[", "]"
        items = (_outline(item, depth - 1) for item in value)
    shown = list(islice(items, _ITEMS if depth else 0))
    if len(shown) < len(value):
        shown.append("…")
    return opening + ", ".join(shown) + closing
