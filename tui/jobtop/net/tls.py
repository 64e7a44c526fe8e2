"""Which servers a client trusts."""

import ssl
from pathlib import Path

from jobtop.errors import SourceError


def tls_context(ca_file: Path | str | None) -> ssl.SSLContext:
    """Return a client context that trusts `ca_file`, or the system's CAs if that is None."""
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise SourceError(f"cannot use the CA file {ca_file}: {error.strerror}") from None
