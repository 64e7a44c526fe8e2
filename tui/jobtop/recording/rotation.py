"""Writes a recording's file, and rotates it into numbered parts, such as `night.000001.jsonl`.

Only `--rotate` or `--max-total` turns rotation on; with one alone, a part is a tenth of the total.

A part is full at `Rotation.part_bytes`, or at twice the size of its opening if that is more. The recorder checks this
whenever it flushes, and then calls `rotate`. Each part can be read alone: it opens with every node and job, and with
the open and the latest exchanges. The oldest parts are deleted to stay within `Rotation.total_bytes`.

A recording can also be continued. The file that was being written then becomes its next part.
"""

import fcntl
import os
import stat
import threading
import zlib
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from io import BufferedWriter
from pathlib import Path

from jobtop.export.files import GZIP_WBITS, is_gzipped
from jobtop.recording.permissions import PRIVATE_MODE, SHARED_MODE
from jobtop.sources.files.blocks import read_head
from jobtop.sources.files.recording_parts import (
    FileName,
    delete_index,
    find_parts,
    first_time_in,
    index_path,
    part_path,
    recording_id,
)
from jobtop.sources.files.rotated import open_recording

_GZIP_LEVEL = 4


@dataclass(frozen=True)
class Rotation:
    """The size at which a new part starts, and the most that all parts together may take."""

    part_bytes: int
    total_bytes: int


class FileLost(OSError):
    """Another program has deleted, replaced or changed the file that is being written."""


class RotatingFile:
    """Writes one recording, rotates it, and deletes its oldest parts. It holds a lock on the file being written.

    What the recording replaces is deleted only at the first write, so one that never starts destroys nothing.
    """

    def __init__(
        self,
        path: Path,
        rotation: Rotation | None,
        may_overwrite: bool,
        is_private: Callable[[], bool],
        *,
        may_continue: bool = False,
    ) -> None:
        """Open and lock the file.

        Raise BlockingIOError if another recorder has it, or FileExistsError rather than overwrite unasked.
        `is_private` is asked again at the first write, since a relay that starts later makes its token only then.
        """
        self.path = path
        self.size_bytes = 0
        """The size of the part that is being written."""
        self.is_device = os.path.exists(path) and not os.path.isfile(path)  # noqa: PTH110, PTH113 (Path's may raise)
        self.is_device |= str(path).startswith("/dev/stdout")
        """Whether it is a pipe or the like, which cannot be read back."""
        self.rotation = None if self.is_device else rotation
        self.deleted_parts = 0
        self._earlier_parts: deque[tuple[Path, int]] = deque()
        self._rotating = threading.Lock()
        """A lock for while a renamed part is not yet in `_earlier_parts`: another thread may call `first_time`."""
        self._number = 0
        self._id: bytes | None = None
        """The recording's id, which is read back from the first part once that is full."""
        self.continues: str | None = None
        """The id of the earlier recording that this goes on with."""
        self._has_begun = False
        self._is_private = is_private
        self._is_new = not os.path.lexists(path)
        self._parts_to_delete = [] if self.is_device else find_parts(path)
        self.replaced = self._parts_to_delete if self._is_new or self.is_device else [path, *self._parts_to_delete]
        """The files that the first write empties or deletes."""
        if self.replaced and not may_overwrite and not (may_continue and self._continue_recording()):
            raise FileExistsError(0, "File exists", str(self.replaced[0]))
        self._mode = PRIVATE_MODE if is_private() else SHARED_MODE
        self._open("ab" if self.is_device or may_overwrite or may_continue else "xb")

    def first_time(self) -> float | None:
        """Return the time at which the oldest part that is still there begins."""
        with self._rotating:
            files = [] if self.is_device else [*(part for part, _ in list(self._earlier_parts)), self.path]
            return next(filter(None, map(first_time_in, files)), None)

    def full_at_bytes(self, opening_bytes: int) -> int | None:
        """Return the size at which a part is full, or None if there is no rotation."""
        # A part must hold more than its opening, however large the cluster.
        return None if self.rotation is None else max(self.rotation.part_bytes, 2 * opening_bytes)

    def write(self, data: bytes) -> None:
        """Append and flush, so that the data can be read even if the file is never closed."""
        self._check_file()
        if not self._has_begun:
            self._begin()
        if self._compressor:
            data = self._compressor.compress(data) + self._compressor.flush(zlib.Z_SYNC_FLUSH)
        self._file.write(data)
        self._file.flush()
        self.size_bytes += len(data)
        while self.rotation and self._earlier_parts and self._total_bytes() > self.rotation.total_bytes:
            self._delete_oldest()

    def rotate(self) -> None:
        """Rename the file to the next part's name, and start a new one."""
        self._check_file()
        self._number += 1
        while os.path.lexists(part := part_path(self.path, self._number)):
            self._number += 1
        self._mode = stat.S_IMODE(os.fstat(self._file.fileno()).st_mode)
        with self._rotating:
            # Renamed before it is closed, so that the file at `path` is never unlocked.
            with self._file:
                self.path.rename(part)
                self._finish()
            self._open("xb")
            self._earlier_parts.append((part, part.stat().st_size))
        self._id = self._id or recording_id(read_head(part))

    def close(self) -> None:
        """Finish the file, or remove it if it is new and nothing was written. Closing twice does no harm."""
        if self._file.closed:
            return
        with self._file:
            self._check_file()
            if self._has_begun:
                self._finish()
            elif self._is_new:
                self.path.unlink()

    def _continue_recording(self) -> bool:
        """Prepare to add to the recording that is there. Return False if the file is something else."""
        files = [Path(file) for file in open_recording(self.path).files]
        self._id = recording_id(read_head(files[0]))
        if self._id is None and (self._is_new or self.path.stat().st_size):
            return False
        self.continues = self._id.decode(errors="replace") if self._id else None
        self._earlier_parts.extend((part, part.stat().st_size) for part in files if part != self.path)
        self._number = int(FileName.of(self._earlier_parts[-1][0]).numbers[-6:]) if self._earlier_parts else 0
        self.replaced, self._parts_to_delete = [], []
        return True

    def _open(self, access: str) -> None:
        opener = partial(os.open, mode=self._mode)
        self._file: BufferedWriter = open(self.path, access, opener=opener)  # type: ignore[assignment] # noqa: SIM115
        self._compressor = zlib.compressobj(_GZIP_LEVEL, wbits=GZIP_WBITS) if is_gzipped(self.path) else None
        self.size_bytes = 0
        if self.is_device:
            return
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._file.close()
            raise BlockingIOError(0, "another jobtop is recording to it") from None
        except OSError:
            pass  # Some cluster file systems have no locks. There `_check_file` finds a second writer.

    def _finish(self) -> None:
        if self._compressor and self._has_begun:
            self._file.write(self._compressor.flush())

    def _begin(self) -> None:
        if self.continues and os.fstat(self._file.fileno()).st_size:
            self.rotate()
        if not self.is_device:
            was_made_private = self._is_new and self._mode == PRIVATE_MODE
            if not was_made_private and self._is_private():
                os.fchmod(self._file.fileno(), PRIVATE_MODE)
            self._file.truncate(0)
            for part in self._parts_to_delete:
                _delete(part)
            if not self.continues:
                delete_index(index_path(self.path))
        self._has_begun = True

    def _check_file(self) -> None:
        """Raise FileLost if another program has deleted, replaced or changed the file."""
        if self.is_device:
            return
        opened = os.fstat(self._file.fileno())
        try:
            named = self.path.stat()
        except FileNotFoundError:
            raise FileLost(0, "the file was deleted or moved") from None
        if not os.path.samestat(opened, named):
            raise FileLost(0, "the file was replaced")
        if self._has_begun and opened.st_size != self.size_bytes:
            raise FileLost(0, "another program changed the file")

    def _delete_oldest(self) -> None:
        part, _ = self._earlier_parts.popleft()
        # The part may have been moved away to be kept, and another file may have its name.
        if part.is_file() and recording_id(read_head(part)) == self._id:
            _delete(part)
            self.deleted_parts += 1

    def _total_bytes(self) -> int:
        return self.size_bytes + sum(size for _, size in self._earlier_parts)


def _delete(part: Path) -> None:
    """Delete a part, and the index that it has if it was ever opened alone."""
    part.unlink(missing_ok=True)
    delete_index(index_path(part))
