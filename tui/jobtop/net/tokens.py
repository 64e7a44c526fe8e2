"""Reads Bearer tokens. It does without pathlib, for the sake of `jobtop run`."""

import os
import re

_Path = str | os.PathLike[str]
_TOKEN = re.compile(r"[!-~]{1,4096}")


class TokenError(ValueError):
    """A token is malformed, or its file cannot be read."""


def parse_token(text: str, origin: object) -> str:
    """Return the token in `text`, or raise `TokenError` that names its `origin`."""
    token = text.strip()
    if not _TOKEN.fullmatch(token):
        raise TokenError(f"{origin} must hold one token: printable ASCII without spaces, and nothing else")
    return token


def read_token(path: _Path) -> str:
    """Return the token in a file, or raise `TokenError`."""
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:  # noqa: PTH123
            return parse_token(file.read(), path)
    except OSError as error:
        raise TokenError(f"cannot read the token file {path}: {error.strerror}") from None


def find_token(path: _Path | None, *variables: str) -> tuple[str | None, _Path | None]:
    """Return the user's token or else its file: `path`, or the first of each VARIABLE and VARIABLE_FILE that is set."""
    if path is not None:
        return None, path
    for variable in variables:
        if text := os.environ.get(variable):
            return parse_token(text, variable), None
        if named := os.environ.get(f"{variable}_FILE"):
            return None, named
    return None, None


def load_token(path: _Path | None, variable: str) -> str | None:
    """Return the token that `find_token` finds, reading its file now."""
    token, path = find_token(path, variable)
    return read_token(path) if path else token
