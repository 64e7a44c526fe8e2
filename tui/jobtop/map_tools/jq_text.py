"""Writes outside text into a jq program so that it stays text, for jq and for the terminal that shows the program."""

import json
import re
from textwrap import wrap

from jobtop.text.sanitize import sanitize

WIDTH = 120
_PLAIN_KEY = re.compile(r"[A-Za-z][A-Za-z0-9_]*")


def quote(text: str) -> str:
    """Return a jq string that holds exactly this text."""
    return json.dumps(text, ensure_ascii=sanitize(text) != text).replace("\x7f", r"\u007f")


def key(name: str) -> str:
    """Return an object's key as jq writes it after a dot or before a colon."""
    return name if _PLAIN_KEY.fullmatch(name) else quote(name)


def comment(text: str) -> str:
    """Return text as a comment of one line."""
    line = f"# {sanitize(text)}".rstrip()
    # A backslash at the end would make the next line part of the comment.
    return f"{line} ." if line.endswith("\\") else line


def paragraph(text: str, indent: int = 0, hanging: int = 0) -> list[str]:
    """Return text as wrapped comment lines. Those after the first are indented further by `hanging`."""
    first, others = " " * indent, " " * (indent + hanging)
    lines = wrap(sanitize(text), WIDTH - 2, initial_indent=first, subsequent_indent=others, break_on_hyphens=False)
    return [comment(line) for line in lines]
