"""Decides a saved file's permissions. It must not show to others what its sources would refuse them."""

import os
import stat
from contextlib import suppress

from jobtop.errors import BadAddress
from jobtop.net.addresses import WebSocketAddress
from jobtop.net.tokens import TokenError
from jobtop.session import Session
from jobtop.sources.base import Source

PRIVATE_MODE = 0o600
SHARED_MODE = 0o666
"""The mode of a file that is not private, which the umask narrows."""


def has_private_source(session: Session) -> bool:
    """Whether any source is read with a token, a password or a kubeconfig, or from a file that only its owner reads."""
    return any(_needs_login(reader.source) or _reads_private_file(reader.source) for reader in session.readers)


def _needs_login(source: Source) -> bool:
    if source.account or source.has_login or source.options.handshake.has_secret:
        return True
    if source.endpoint and (source.options.token or source.options.token_file):
        return True
    # The token of the user's own relay is found without being given.
    with suppress(BadAddress, TokenError):
        return bool(source.endpoint and WebSocketAddress(source.address).route(source.options).headers)
    return False


def _reads_private_file(source: Source) -> bool:
    for path in source.files:
        with suppress(OSError):
            mode = os.stat(path).st_mode  # noqa: PTH116 (an address need not be a path)
            if stat.S_ISREG(mode) and not mode & (stat.S_IRGRP | stat.S_IROTH):
                return True
    return False
