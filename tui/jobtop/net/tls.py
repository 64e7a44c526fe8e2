"""What every source that crosses a network shares: trust, and failures in plain words."""

import ssl
from pathlib import Path

from jobtop.errors import SourceError


def tls_context(ca_file: Path | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise SourceError(f"cannot use the CA file {ca_file}: {error.strerror}") from None
