"""The sink for `jobtop run -o FILE`."""

import fcntl
import os
import stat
import zlib
from collections.abc import Sequence
from contextlib import suppress

from jobtop.report.events import AnyAttribution, PlainEvent, encode_json
from jobtop.report.sink import Sink

_GZIP_FORMAT = zlib.MAX_WBITS + 16


class FileInUse(Exception):
    """Another jobtop is writing the file."""


class EventFileSink(Sink):
    """Writes events as JSON Lines, gzipped for `gz`. The file keeps what it held until the command has started."""

    def __init__(self, path: str, *, is_shared: bool) -> None:
        """Open and lock the file. `is_shared` is for a job's ranks, which all append whole lines to one file."""
        self._path, self._real_path = path, os.path.realpath(path)
        self._is_shared = is_shared
        self._is_new = not os.access(path, os.F_OK)
        self._descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOCTTY, 0o666)
        self._is_regular = stat.S_ISREG(os.fstat(self._descriptor).st_mode)
        self._had_name = self._has_name()
        if self._is_regular and not self._lock(fcntl.LOCK_SH if is_shared else fcntl.LOCK_EX):
            os.close(self._descriptor)
            raise FileInUse(f"another jobtop is writing {path}")
        self._failure: OSError | None = None
        self._dropped = self._written_bytes = 0

    def start(self, attribution: AnyAttribution) -> None:
        super().start(attribution)
        if self._is_regular and not self._is_shared:
            try:
                os.ftruncate(self._descriptor, 0)
            except OSError as error:
                self._failure = error

    def discard(self) -> None:
        """Remove the file if this run made it, since the command never started."""
        if self._is_new and self._lock(fcntl.LOCK_EX) and not os.fstat(self._descriptor).st_size:
            with suppress(OSError):
                os.unlink(self._real_path)

    def send(self, events: Sequence[PlainEvent]) -> None:
        data = b"\n".join(map(encode_json, events)) + b"\n"
        if self._path.lower().endswith(".gz"):
            data = zlib.compress(data, level=1, wbits=_GZIP_FORMAT)
        try:
            while data and self._failure is None:
                written_bytes = os.write(self._descriptor, data)
                self._written_bytes += written_bytes
                data = data[written_bytes:]
        except OSError as error:
            self._failure = error
        if data:
            self._dropped += len(events)

    def close(self) -> str | None:
        try:
            is_cut = self._is_regular and os.fstat(self._descriptor).st_size < self._written_bytes
            is_gone = self._had_name and not self._has_name()
            # NFS may report a full disk only now.
            os.close(self._descriptor)
        except OSError as error:
            return f"may have dropped events for {self._path}: {error.strerror}"
        if is_gone:
            return f"{self._path} was deleted or moved while the command ran, and its events with it"
        if is_cut:
            return f"{self._path} was cut short while the command ran, and has lost events"
        if self._failure is not None:
            return f"dropped {self._dropped:,} events for {self._path}: {self._failure.strerror}"
        return None

    def _has_name(self) -> bool:
        try:
            return os.path.samestat(os.stat(self._real_path), os.fstat(self._descriptor))
        except OSError:
            return False

    def _lock(self, kind: int) -> bool:
        """Return False if another writer's lock is in the way. Not every file system has locks."""
        try:
            fcntl.flock(self._descriptor, kind | fcntl.LOCK_NB)
        except OSError as error:
            return not isinstance(error, BlockingIOError)
        return True
