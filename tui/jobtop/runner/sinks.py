"""Where a run's events go."""

import gzip
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import orjson

from jobtop.model.framing import RawEvent


class Sink(Protocol):
    def start(self, who: RawEvent) -> None: ...

    def send(self, events: Sequence[RawEvent]) -> None: ...

    def close(self) -> str | None:
        """Return what the user should know."""


class EventFile:
    def __init__(self, path: Path, *, is_shared: bool) -> None:
        """A job's ranks may all write to one file, so each adds to it, and whole lines at a time."""
        self._path = path
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | (0 if is_shared else os.O_TRUNC)
        self._descriptor = os.open(path, flags, 0o666)
        self._failure: OSError | None = None
        self._dropped = 0

    def start(self, who: RawEvent) -> None:
        pass

    def send(self, events: Sequence[RawEvent]) -> None:
        data = b"\n".join(map(orjson.dumps, events)) + b"\n"
        if self._path.suffix.lower() == ".gz":
            data = gzip.compress(data, compresslevel=1)
        try:
            while data and self._failure is None:
                data = data[os.write(self._descriptor, data) :]
        except OSError as error:
            self._failure = error
        self._dropped += len(events) if data else 0

    def close(self) -> str | None:
        os.close(self._descriptor)
        if self._failure is None:
            return None
        return f"dropped {self._dropped:,} events for {self._path}: {self._failure.strerror}"
