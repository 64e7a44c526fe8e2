"""Where a producer connects and with which token, as plain data. `find_relay` works it out."""

import os
from contextlib import suppress
from typing import NamedTuple


class RelayTarget(NamedTuple):
    """A relay's /ingest route."""

    display_address: str
    host: str
    port: int
    socket_path: str | None
    is_secure: bool
    host_header: str
    resource: str
    """The path and query to ask for."""
    token: str | None
    token_file: str | None
    """Read at each connection, so that the token can change."""
    own_token_files: dict[str, str]
    """By the exact host that it is for: where this user's relay at that address would keep its token."""
    ca_file: str | None

    def with_own_descriptors(self) -> "RelayTarget":
        """Return a copy whose files outlast the inherited descriptors, of which a shell's `<(…)` names one."""
        return self._replace(token_file=_duplicate(self.token_file), ca_file=_duplicate(self.ca_file))


def _duplicate(path: str | None) -> str | None:
    folder, _, name = (path or "").rpartition("/")
    if folder in ("/dev/fd", "/proc/self/fd"):
        with suppress(OSError, ValueError):
            return f"{folder}/{os.dup(int(name))}"
    return path
