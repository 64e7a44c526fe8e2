"""The secrets and the trust that a connection is made with."""

from dataclasses import dataclass, field
from pathlib import Path

from jobtop.net.handshake import Handshake


@dataclass(frozen=True, kw_only=True)
class ConnectionOptions:
    """How to authenticate to a server, and how to verify it. A secret that is given wins over its file."""

    token: str | None = field(default=None, repr=False)
    token_file: Path | None = None
    """Read at each connection, so that the token can change."""
    password: str | None = field(default=None, repr=False)
    password_file: Path | None = None
    """Read at each login, so that the password can change."""
    ca_file: Path | None = None
    """The certificates to trust; None for the system's."""
    handshake: Handshake = field(default_factory=Handshake)
    """For a websocket."""
