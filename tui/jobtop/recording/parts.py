"""A recording on disk: the file that is being written, and beside it the numbered parts that came before."""

import gzip
import os
import re
from collections import deque
from dataclasses import dataclass
from io import BufferedWriter
from pathlib import Path

_EXTENSIONS = re.compile(r"(\.(jsonl?|ndjson))?(\.gz)?$", re.IGNORECASE)


@dataclass(frozen=True)
class Rotation:
    part_bytes: int
    total_bytes: int


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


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
        for old in self._old_parts():
            if not may_overwrite:
                raise FileExistsError(0, "File exists", str(old))
            old.unlink()
        self._open("a" if self._is_device else "w" if may_overwrite else "x")

    def write(self, data: bytes) -> None:
        """Write so that it outlives this process, and can be read though the file is never closed."""
        self._file.write(data)
        self._file.flush()
        self.size_bytes = os.fstat(self._raw.fileno()).st_size
        while self.rotation and self._older and self._total_bytes() > self.rotation.total_bytes:
            self._older.popleft()[0].unlink(missing_ok=True)

    def rotate(self) -> None:
        self.close()
        self._number += 1
        stem, extensions = self._split_name()
        part = self.path.rename(self.path.with_name(f"{stem}.{self._number:06}{extensions}"))
        self._older.append((part, part.stat().st_size))
        self._open("x")

    def close(self) -> None:
        with self._raw:
            self._file.close()

    def discard_if_empty(self) -> None:
        if not self._is_device and not self.size_bytes and not self._number:
            self.path.unlink(missing_ok=True)

    def _open(self, mode: str) -> None:
        self._raw: BufferedWriter = open(self.path, mode + "b")  # type: ignore[assignment] # noqa: PTH123, SIM115
        self._file = gzip.GzipFile("", "wb", 4, self._raw) if is_gzipped(self.path) else self._raw
        self.size_bytes = 0

    def _total_bytes(self) -> int:
        return self.size_bytes + sum(size for _, size in self._older)

    def _split_name(self) -> tuple[str, str]:
        stem = _EXTENSIONS.sub("", self.path.name)
        return stem, self.path.name[len(stem) :]

    def _old_parts(self) -> list[Path]:
        pattern = re.compile(r"\.[0-9]{6}".join(map(re.escape, self._split_name())))
        return [each for each in self.path.parent.iterdir() if pattern.fullmatch(each.name)] if self.rotation else []
