"""Parses `ssh://[USER@]HOST[:PORT][/SOURCE]`."""

import re
from typing import NamedTuple

from jobtop.errors import BadAddress

MAX_SOURCE_BYTES = 4096

# ssh puts the user and the host into a ProxyCommand, which a shell reads. So they hold nothing that one would obey.
_ADDRESS = re.compile(
    r"ssh://(?:(?P<user>\w[\w.@+-]*)@)?(?:(?P<host>\w[\w.+-]*)|\[(?P<ipv6>[0-9a-f:.]+(?:%\w+)?)\])"
    r"(?::(?P<port>[0-9]{1,5}))?(?:/(?P<source>.*))?",
    re.IGNORECASE | re.DOTALL,
)


class SshAddress(NamedTuple):
    """A host to log in to, and what to read there."""

    user: str | None
    host: str
    port: int | None
    source: str | None
    """An argument of the host's jobtop, exactly as written; None for its default."""

    @classmethod
    def parse(cls, address: str) -> "SshAddress":
        """Parse an address, or raise `BadAddress`, whose message does not repeat it: it may hold a password."""
        if not (found := _ADDRESS.fullmatch(address)) or not 0 < int(found["port"] or 22) < 2**16:
            raise BadAddress(
                "expected ssh://[USER@]HOST[:PORT][/SOURCE], with no password, and names of letters, digits and . _ -"
            )
        source = found["source"] or None
        if source == "-":
            raise BadAddress("ssh:// cannot read the host's standard input")
        if source and re.search("[\ud800-\udfff]", source):
            raise BadAddress("the SOURCE of ssh:// must be UTF-8")
        if source and len(source.encode()) > MAX_SOURCE_BYTES:
            raise BadAddress(f"the SOURCE of ssh:// is over the limit of {MAX_SOURCE_BYTES:,} bytes")
        return cls(found["user"], found["host"] or found["ipv6"], int(found["port"] or 0) or None, source)

    @property
    def arguments(self) -> list[str]:
        """The last of ssh's options, and then the host."""
        user = ["-l", self.user] if self.user else []
        port = ["-p", str(self.port)] if self.port else []
        return [*user, *port, "--", self.host]

    def __str__(self) -> str:
        """The address without what may be secret in its source: a URL's user and query, or a command's arguments."""
        user = f"{self.user}@" if self.user else ""
        host = f"[{self.host}]" if ":" in self.host else self.host
        port = f":{self.port}" if self.port else ""
        return f"ssh://{user}{host}{port}" + (f"/{_without_secrets(self.source)}" if self.source else "")


def _without_secrets(source: str) -> str:
    if command := re.match(r".*?\bexec:\s*\S+", source, re.IGNORECASE):
        return command[0]
    return re.sub(r"://[^/]*@", "://", source).partition("?")[0] if "://" in source else source
