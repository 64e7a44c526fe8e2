"""What `jobtop serve --stdio` and its one viewer send: a websocket's frames, one to a line, after a handshake.

1. The server writes `GREETING`. Anything before that comes from the shell's start-up files.
2. The viewer sends `Open`, and the server answers `Opened`.
3. The viewer sends a `watch`, and only then are the sources read. So their first listing has the watched jobs.

The server then writes at least every second, and exits once its input closes. Its status is 0 if the sources ended.
Both ends ignore unknown lines and fields, because they may be of different releases.
"""

from msgspec import Struct

GREETING = b'{"type":"jobtop-stdio"}'


class Open(Struct, tag="open", tag_field="type", frozen=True, kw_only=True):
    """Names what to read. It goes here, and not on the command line, so that no shell sees it."""

    source: str | None = None
    """None for the server's default."""
    interval_s: float | None = None
    timezone: str | None = None
    follows_files: bool = True
    reopens_after_close: bool = True


class Opened(Struct, tag="opened", tag_field="type", frozen=True, kw_only=True):
    """Says what kind of source it is, as `Source` does, or why it cannot be read."""

    error: str | None = None
    is_live: bool = True
    is_finite: bool = False


class Rejected(Struct, tag="rejected", tag_field="type", frozen=True, kw_only=True):
    """Counts more events that the server rejected for one cause. Its own log, unlike a relay's, has no reader."""

    cause: str
    unit: str
    position: int
    times: int


def as_line(frame: bytes) -> bytes:
    """Return JSON on a line of its own, even if another program has left half a line."""
    return b"\n%s\n" % frame.replace(b"\n", b" ")
