"""Parses the cells in the responses of DUCC's web server. They are made for display: text, and bits of HTML."""

import re
from typing import Any

from jobtop.errors import SourceError

GIB = 2**30
_MAX_CELL_CHARS = 8192
_ATTRIBUTES = r"""(?:"[^"]*+"|'[^']*+'|[^<>"'])*+"""
_TAG = re.compile(rf"</?[a-zA-Z]{_ATTRIBUTES}>")
_WRAPPED = re.compile(rf"<(span|a|div)\b{_ATTRIBUTES}>(.*)</\1>", re.DOTALL)
_TITLE = re.compile(r'title="([^"]*)"')
_NUMBER = re.compile(r"[0-9]{1,18}(?:[.,][0-9]{1,18})?")
_CLOCK = re.compile(r"[0-9]{1,9}(?::[0-9]{2}){0,3}")


def cell_text(cell: object) -> str:
    """Return a cell's text, without its markup."""
    return " ".join(_TAG.sub("", str("" if cell is None else cell)[:_MAX_CELL_CHARS]).replace("&nbsp;", " ").split())


def cell_tooltip(cell: object) -> str:
    """Return the first `title` attribute in a cell, or no text."""
    found = _TITLE.search(str(cell)[:_MAX_CELL_CHARS])
    return found[1].strip() if found else ""


def cell_user_text(cell: object) -> str | None:
    """Return what a user typed, without the server's own wrapping.

    The server does not escape it, so any other markup is the user's.
    """
    text = str("" if cell is None else cell).strip()
    for _ in range(4):
        if wrapped := _WRAPPED.fullmatch(text):
            text = wrapped[2].strip()
    return text or None


def cell_number(cell: object, scale: int = 1) -> float | None:
    """Return a cell's number times `scale`, or None for words, N/A or a negative number.

    The decimal mark is that of the server's locale.
    """
    if not _NUMBER.fullmatch(text := cell_text(cell)):
        return None
    number = int(text) if text.isdigit() else float(text.replace(",", "."))
    return number if scale == 1 else round(number * scale)


def cell_seconds(cell: object) -> int | None:
    """Return the seconds in a duration such as `1:02:03:04` or `14:05`."""
    # A live job's duration has a projection after it, in an element of its own.
    words = _TAG.sub(" ", str(cell)[:_MAX_CELL_CHARS]).split()
    if not words or not (found := _CLOCK.match(words[0])):
        return None
    seconds_first = reversed(found[0].split(":"))
    return sum(int(count) * unit_s for count, unit_s in zip(seconds_first, (1, 60, 3600, 86400), strict=False))


def check_has_data(rows: list[list[Any]]) -> None:
    """Raise if a table is empty because the server knows nothing. Its one row then says so, in the first cell."""
    if rows and rows[0] and (notice := cell_text(rows[0][0])).lower().startswith("no data"):
        raise SourceError(f"the web server says {notice[:60]!r}; is DUCC up, and this its master head node?")
