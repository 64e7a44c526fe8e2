"""Works out a producer's `RelayTarget`. It is apart from that because the modules that it needs are large."""

from pathlib import Path
from urllib.parse import quote, urlsplit

from jobtop.net.addresses import WebSocketAddress
from jobtop.net.tokens import find_token
from jobtop.report.relay_target import RelayTarget

_LEFT_UNQUOTED = ":/?#[]@!$&'()*+,;=%"


def find_relay(address: str, token_file: Path | None, ca_file: Path | None) -> RelayTarget:
    """Return the target for an address. Raise ValueError for an address or token that can never work."""
    token, token_path = find_token(token_file, "JOBTOP_INGEST_TOKEN", "JOBTOP_TOKEN")
    relay = WebSocketAddress(address)
    url = urlsplit(relay.uri)
    path = url.path.rstrip("/").removesuffix("/ingest") + "/ingest"
    return RelayTarget(
        display_address=relay.display_address,
        host=relay.host.encode("idna").decode(),
        port=relay.port,
        socket_path=relay.socket_path,
        is_secure=relay.is_secure,
        host_header=url.netloc.encode("idna").decode(),
        resource=quote(f"{path}?{url.query}" if url.query else path, safe=_LEFT_UNQUOTED),
        token=token,
        token_file=None if token_path is None else str(token_path),
        own_token_files={host: str(path) for host, path in relay.own_token_paths().items()},
        ca_file=None if ca_file is None else str(ca_file),
    )
