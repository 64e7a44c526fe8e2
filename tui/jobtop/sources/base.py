"""What a source is."""

import os
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from pathlib import Path

from jobtop.protocol.framing import Batch
from jobtop.sources.poll_requests import PollRequests


@dataclass(frozen=True)
class SourceOptions:
    interval_s: float | None = None
    """Between polls; None for the source's own default."""
    token: str | None = field(default=None, repr=False)
    token_file: Path | None = None
    """Read at each connection, so that the token can change."""
    ca_file: Path | None = None
    is_token_withheld: bool = False
    """The user gave one token for several hosts, and it goes to none of them."""
    password: str | None = field(default=None, repr=False)
    password_file: Path | None = None
    """Read at each login, so that the password can change."""
    timezone: tzinfo | None = None
    """Of times that are written without one; None for this machine's."""
    follows_files: bool = False
    """Whether a file that another program keeps writing is followed, or read to its end."""


class Source(ABC):
    is_live = True
    """Whether it tells of the present. If so its clock runs on between events, and a failure is retried."""
    is_finite = False
    """Whether it is sure to end by itself."""
    endpoint = ""
    """Where a token would be sent, if it takes one."""
    account = ""
    """USER@HOST:PORT, if it takes a password."""
    progress: float | None = None
    """The share of a file that has been read."""

    def __init__(self, address: str, options: SourceOptions) -> None:
        self.address = os.fsencode(address).decode(errors="replace")
        """Names the source until it names itself, so it must hold no secret."""
        self.options = options
        self.poll_requests = PollRequests()

    @property
    def files(self) -> Sequence[str]:
        """The paths that it may be reading."""
        return [self.address]

    def check(self) -> None:  # noqa: B027 (most sources have nothing to check)
        """Raise `SourceError` for a fault that no retry will mend, before a dashboard takes the screen."""

    @abstractmethod
    def read(self) -> AsyncGenerator[Batch, None]:
        """Connect once and yield batches until a normal end, or raise `SourceError`. Any batch shows the link is up."""


Batches = AsyncGenerator[Batch, None]
