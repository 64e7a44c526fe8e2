"""The files through which a relay hands its own token to the same user's viewers and producers."""

import hashlib
import os
import socket
from pathlib import Path

from platformdirs import user_state_path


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
