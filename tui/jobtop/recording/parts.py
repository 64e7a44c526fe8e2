"""A recording on disk: the file that is being written, and beside it the numbered parts that came before."""

import gzip
import os
import re
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from io import BufferedWriter
from pathlib import Path

from jobtop.export.files import is_gzipped

_NAME = re.compile(r"(.*?)(?:\.([0-9]{6}))?((?:\.(?:jsonl?|ndjson))?(?:\.gz)?)", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class Rotation:
    part_bytes: int
    total_bytes: int


def _split(path: Path) -> tuple[str, str | None, str]:
    """Return the stem, a part's number, and the extensions."""
    found = _NAME.fullmatch(path.name)
    assert found is not None
    return found[1], found[2], found[3]


def whole_of(path: Path) -> Path:
    """Return the name of the recording that a numbered part belongs to."""
    stem, _, extensions = _split(path)
    return path.parent / (stem + extensions)


class PartFiles:
    def __init__(self, path: Path, rotation: Rotation | None, may_overwrite: bool) -> None:
        """Raise FileExistsError rather than overwrite unasked."""
        self.path = path
        self.size_bytes = 0
        """Of the part that is being written."""
        self._is_device = os.path.exists(path) and not os.path.isfile(path)  # noqa: PTH110, PTH113 (Path's may raise)
        self._is_device |= str(path).startswith("/dev/stdout")
        self.rotation = None if self._is_device else rotation
        self._older: deque[tuple[Path, int]] = deque()
        self._number = 0
        self.deleted_parts = 0
        self._file: BufferedWriter | gzip.GzipFile | None = None
        self._replaced = [] if self._is_device else self._old_parts()
        if self._replaced and not may_overwrite:
            raise FileExistsError(0, "File exists", str(self._replaced[0]))
        self._is_ours = not os.path.lexists(path)
        # What was there goes only at the first write, so that a recording that never starts destroys nothing.
        self._open("a" if self._is_device or may_overwrite else "x")

    def write(self, data: bytes) -> None:
        """Write so that it outlives this process, and can be read though the file is never closed."""
        self._file = self._file or self._begin()
        self._file.write(data)
        self._file.flush()
        self.size_bytes = os.fstat(self._raw.fileno()).st_size
        while self.rotation and self._older and self._total_bytes() > self.rotation.total_bytes:
            self._older.popleft()[0].unlink(missing_ok=True)
            self.deleted_parts += 1

    def rotate(self) -> None:
        self.close()
        self._number += 1
        stem, extensions = self._split_name()
        part = self.path.rename(self.path.with_name(f"{stem}.{self._number:06}{extensions}"))
        self._older.append((part, part.stat().st_size))
        self._open("x")

    def close(self) -> None:
        with self._raw:
            (self._file or self._raw).close()

    def discard_if_empty(self) -> None:
        if self._is_ours and not self.size_bytes and not self._number:
            self.path.unlink(missing_ok=True)

    def _open(self, mode: str) -> None:
        self._raw: BufferedWriter = open(self.path, mode + "b")  # type: ignore[assignment] # noqa: PTH123, SIM115
        self._file, self.size_bytes = None, 0

    def _begin(self) -> BufferedWriter | gzip.GzipFile:
        while self._replaced:
            self._replaced.pop().unlink(missing_ok=True)
        if not self._is_device:
            self._raw.truncate(0)
        return gzip.GzipFile("", "wb", 4, self._raw) if is_gzipped(self.path) else self._raw

    def _total_bytes(self) -> int:
        return self.size_bytes + sum(size for _, size in self._older)

    def _split_name(self) -> tuple[str, str]:
        extensions = _split(self.path)[2]
        return self.path.name.removesuffix(extensions), extensions

    def _old_parts(self) -> list[Path]:
        pattern = re.compile(r"\.[0-9]{6}".join(map(re.escape, self._split_name())))
        # A folder may let files be made in it, and not be listed.
        with suppress(PermissionError):
            return [each for each in self.path.parent.iterdir() if pattern.fullmatch(each.name)]
        return []
