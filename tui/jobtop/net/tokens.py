"""Bearer tokens: reading them, and the files through which a relay hands its own to the same user's viewers."""

import hashlib
import os
import re
import socket
from pathlib import Path

from platformdirs import user_state_path

_TOKEN = re.compile(r"[!-~]{1,4096}")


class TokenError(ValueError):
    """A token is malformed, or its file cannot be read."""


def parse_token(text: str, origin: object) -> str:
    """Return the token in `text`, or raise `TokenError` that names its `origin`."""
    token = text.strip()
    if not _TOKEN.fullmatch(token):
        raise TokenError(f"{origin} must hold one token: printable ASCII without spaces, and nothing else")
    return token


def read_token(path: Path) -> str:
    """Return the token in a file, or raise `TokenError`."""
    try:
        return parse_token(path.read_text(encoding="utf-8-sig", errors="replace"), path)
    except OSError as error:
        raise TokenError(f"cannot read the token file {path}: {error.strerror}") from None


def find_token(path: Path | None, *variables: str) -> tuple[str | None, Path | None]:
    """Return the user's token or else its file: `path`, or the first of each VARIABLE and VARIABLE_FILE that is set."""
    if path is not None:
        return None, path
    for variable in variables:
        if text := os.environ.get(variable):
            return parse_token(text, variable), None
        if named := os.environ.get(f"{variable}_FILE"):
            return None, Path(named)
    return None, None


def load_token(path: Path | None, variable: str) -> str | None:
    """Return the token that `find_token` finds, reading its file now."""
    token, path = find_token(path, variable)
    return read_token(path) if path else token


def relay_token_path(endpoint: str) -> Path:
    """Return where this user's relay at `endpoint` keeps its token.

    Login nodes share home folders, and 127.0.0.1 is another place on each, so the name includes this machine's.
    """
    digest = hashlib.sha256(os.fsencode(f"{socket.gethostname()} {endpoint}")).hexdigest()
    return user_state_path("jobtop") / f"relay-{digest[:20]}.token"


def publish_token(token: str, endpoint: str) -> Path:
    """Write a relay's token where the same user's viewers find it, for that user alone, and return the path."""
    path = relay_token_path(endpoint)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.write(token + "\n")
    return path
