"""The base class of every source, and the options and settings that one is opened with."""

import os
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import TYPE_CHECKING, Any

from jobtop.errors import BadSetting
from jobtop.net.options import ConnectionOptions
from jobtop.protocol.framing import Batch
from jobtop.protocol.requests import Refresh, Watch
from jobtop.sources.poll_requests import PollRequests
from jobtop.sources.request_handlers import handles

if TYPE_CHECKING:
    from jobtop.sources.mapping.program import MapProgram

Batches = AsyncGenerator[Batch, None]


@dataclass(frozen=True)
class SourceOptions(ConnectionOptions):
    """What the command line and the config say about one source, apart from its address."""

    interval_s: float | None = None
    """Between polls; None for the source's own default."""
    is_token_withheld: bool = False
    """The user gave one token for several hosts, and it goes to none of them."""
    timezone: tzinfo | None = None
    """Of times that are written without one; None for this machine's."""
    follows_files: bool = False
    """Whether a file that another program keeps writing is followed, or read to its end."""
    reopens_after_close: bool = True
    """What the session will do after a normal close, for a source whose server can do that in its place."""
    settings: Mapping[str, object] = field(default_factory=dict, repr=False)
    """The user's values for `Source.settings`, unchecked."""
    map: "MapProgram | None" = None
    """Turns messages into events. Only a source that `accepts_map` uses it."""


class Source(ABC):
    """Reads one address, and yields batches of events. The constructor may raise `BadAddress`, and connects nowhere.

    A subclass implements `read`, and may add abilities with `sources.request_handlers.handles`. Plugins subclass
    this too, so a name that is added here may clash with one of theirs.
    """

    is_live = True
    """Whether it reports the present. If so its clock runs on between events, and a failure is retried."""
    is_finite = False
    """Whether it is sure to end by itself."""
    endpoint = ""
    """Where a token would be sent, if it uses one."""
    account = ""
    """USER@HOST:PORT, if it uses a password."""
    has_login = False
    """Whether it reads with credentials that it finds by itself, such as a kubeconfig. Saved files are then private."""
    connects_in_check = False
    """Whether `check` logs in, and may prompt. Every command then calls it first, and may call it again."""
    starts_own_relay = False
    """Whether it reads through a relay that it starts for each connection, which therefore has no past to send."""
    accepts_map = False
    """Whether it reads messages that a map can turn into events."""
    has_handshake = False
    """Whether it opens a websocket with the user's headers, subprotocol and messages."""
    closed_reason = "the server ended the stream"
    """Why its link is down between a normal close and the next connection."""
    progress: float | None = None
    """The share of a file that has been read."""
    settings: Mapping[str, Any] = {}
    """The source's own options: on the class their defaults, and on an instance the user's values over those."""

    def __init__(self, address: str, options: SourceOptions) -> None:
        self.address = os.fsencode(address).decode(errors="replace")
        """Names the source until it names itself, so it must hold no secret."""
        self.options = options
        self.requests = PollRequests()
        if options.settings:
            self.settings = _merge_settings(self.settings, options.settings)

    @property
    def files(self) -> Sequence[str]:
        """The paths that it may be reading."""
        return [self.address]

    @property
    def is_read_once(self) -> bool:
        """Whether it is never opened again, and waits for a slow reader, as a file or a pipe does."""
        return not self.is_live

    def check(self) -> None:  # noqa: B027 (most sources have nothing to check)
        """Raise `SourceError` for a fault that no retry will mend, before a dashboard takes the screen."""

    def head_start(self) -> AbstractContextManager[None]:
        """Return a context in which slow work for the first `read` goes on while a dashboard's code loads."""
        return nullcontext()

    @abstractmethod
    def read(self) -> Batches:
        """Connect once and yield batches until a normal end, or raise `SourceError`. Any batch shows the link is up."""

    # Two underscores, so that a plugin's own method of the same name does not override these.

    @handles(Watch)
    def __handle_watch(self, request: Watch) -> None:
        self.requests.watch(request.jobs)

    @handles(Refresh)
    def __handle_refresh(self, request: Refresh) -> None:
        self.requests.refresh()


def _merge_settings(defaults: Mapping[str, object], given: Mapping[str, object]) -> dict[str, object]:
    """Return the defaults with the given values over them. Raise `BadSetting` for an unknown name or a wrong type."""
    for name, value in given.items():
        if name not in defaults:
            known = f"use {', '.join(defaults)}" if defaults else "this source has none"
            raise BadSetting(name, f"no such setting; {known}")
        if (expected := _describe_type(defaults[name])) not in (None, _describe_type(value)):
            raise BadSetting(name, f"expected {expected}")
    return {**defaults, **given}


def _describe_type(value: object) -> str | None:
    """Name a value's type as TOML has it. A default of any other type, such as None, allows every value."""
    match value:
        case bool():
            return "true or false"
        case int() | float():
            return "a number"
        case str():
            return "text"
        case list() | tuple():
            return "a list"
        case dict():
            return "a table"
    return None
