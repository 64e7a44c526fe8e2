"""Finds what may be secret in an annotation, an exception or an error line, which exports and recordings get."""

import re
from collections.abc import Iterator

HIDDEN = "(not shown)"
_MAX_SCANNED_CHARS = 4096
_SECRET_WORD = (
    r"(?:token|secret|pass(?:w|phrase|\b)|pw(?:d|\b)|key(?!error)|credential|auth(?!or\b)|cookie|signature|jwt)"
)
_SECRET_NAME = re.compile(_SECRET_WORD, re.IGNORECASE)
_BEFORE_SECRET = re.compile(
    rf"""
    {_SECRET_WORD}[\w"'\\\s]*[=:]\s*  # A setting, as in a connection string or JSON
    | --[\w.-]*{_SECRET_WORD}[\w.-]*  # A command's option
    | \bbearer\s | (?:^|["'])basic\s  # An Authorization header's value
    """,
    re.IGNORECASE | re.VERBOSE,
)
_WORD = re.compile(r"\S+")


def is_secret_name(name: str) -> bool:
    """Whether a name suggests that its value is secret."""
    return _SECRET_NAME.search(name) is not None


def redact(text: str, limit: int) -> str:
    """Return the first `limit` characters of a text, with `HIDDEN` in place of each part that may be secret."""
    shown, position = "", 0
    for start, end in sorted(_secret_spans(text, limit)):
        if start >= limit:
            break
        if start >= position:
            shown += text[position:start] + HIDDEN
        position = max(position, end)
    return shown + text[position:limit] + ("…" if position < limit < len(text) else "")


def _secret_spans(text: str, limit: int) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each address's user and query, and of all that follows a secret's name."""
    # Nothing says where such a value ends: it may be quoted, escaped or in the next argument.
    if name := _BEFORE_SECRET.search(text, 0, limit):
        yield name.end(), len(text)
    for word in _WORD.finditer(text, 0, _MAX_SCANNED_CHARS):
        start, end = word.span()
        if start >= limit:
            return
        # An address that is too long to scan may have its `@` further on.
        user_end = end if end == _MAX_SCANNED_CHARS else text.rfind("@", start, end)
        if (colon := text.find(":", start, max(start, user_end))) >= 0:
            yield colon + (3 if text.startswith("://", colon) else 1), user_end
        path, _, query = word[0].rstrip("\"'),").partition("?")
        if query and "/" in path:
            query_start = start + len(path) + 1
            yield query_start, query_start + len(query)
