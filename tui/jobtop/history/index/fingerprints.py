"""Tells whether a file still holds what was indexed of it, without reading it all unless that is in doubt."""

import os
import zlib
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct

_SAMPLE_BYTES = 2**14
_READ_BYTES = 2**20


class Fingerprint(Struct, frozen=True, array_like=True):
    """One file of a recording as it was when it was indexed. It has no name, since rotation changes that."""

    number: int
    """The file's place among all that the index has covered."""
    size: int = 0
    checksum: int = 0
    checksum_of_ends: int = 0
    inode: int = 0
    modified_ns: int = 0


def take_fingerprint(path: Path, earlier: Fingerprint) -> Fingerprint:
    """Return a file's fingerprint, reading only what it has gained since an earlier one."""
    with path.open("rb") as file:
        status = os.fstat(file.fileno())
        checksum = _checksum(file, earlier.size, status.st_size, earlier.checksum)
        ends = _checksum_of_ends(file, status.st_size)
    return Fingerprint(earlier.number, status.st_size, checksum, ends, status.st_ino, status.st_mtime_ns)


def is_untouched(status: os.stat_result, fingerprint: Fingerprint) -> bool:
    """Return whether a file has at most been appended to, as far as its size and time show."""
    if status.st_size == fingerprint.size:
        return status.st_mtime_ns == fingerprint.modified_ns
    return status.st_ino == fingerprint.inode


def matches(path: Path, fingerprint: Fingerprint, *, may_have_grown: bool) -> bool:
    """Return whether a file holds what it did."""
    with path.open("rb") as file:
        status = os.fstat(file.fileno())
        if status.st_size < fingerprint.size or (status.st_size > fingerprint.size and not may_have_grown):
            return False
        if _checksum_of_ends(file, fingerprint.size) != fingerprint.checksum_of_ends:
            return False
        return is_untouched(status, fingerprint) or _checksum(file, 0, fingerprint.size) == fingerprint.checksum


def _checksum_of_ends(file: BinaryIO, size: int) -> int:
    return _checksum(file, max(0, size - _SAMPLE_BYTES), size, _checksum(file, 0, min(size, _SAMPLE_BYTES)))


def _checksum(file: BinaryIO, start: int, end: int, checksum: int = 0) -> int:
    file.seek(start)
    for offset in range(start, end, _READ_BYTES):
        checksum = zlib.crc32(file.read(min(_READ_BYTES, end - offset)), checksum)
    return checksum
