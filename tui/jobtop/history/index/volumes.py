"""The files of an index. Each is a volume, a run of segments that is only ever appended to, and that stands alone.

A segment is a header, compressed blobs, and a summary that says what those are. A volume's modification time is set to
the one in its last summary. Any other time shows that something else has written to it, and then all of it is checked.
"""

import os
import struct
import time
import weakref
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import zstandard
from msgspec import DecodeError, Struct, msgpack

from jobtop.errors import DamagedIndex
from jobtop.history.index.fingerprints import Fingerprint

_HEADER = struct.Struct("<QQI")
"""The sizes of the blobs and of the summary, and the checksum of both."""
_COMPRESSION_LEVEL = 3
_CLOCK_TICK_S = 2
"""The step of modification times on the coarsest file system."""

BlobAddress = tuple[int, int]
"""A blob's offset in its volume, and its size."""


class Summary(Struct, kw_only=True):
    """Describes a segment: some events, and the keyframe that follows them."""

    key: str
    """A digest of the code and the settings that made it, which are all that can use it."""
    address: str | None
    """The source's address, if a cluster is named after it."""
    start: int
    end: int
    """The events are numbered from `start` up to, but not including, this."""
    clocks: dict[str, float]
    """The time of each cluster in the keyframe."""
    files: list[Fingerprint]
    """The files that the events came from. Reading goes on in the last."""
    events: BlobAddress
    keyframe: BlobAddress
    written_at: int = 0


class Segment(NamedTuple):
    """A segment, and where it is."""

    volume: "Volume"
    summary: Summary
    end_offset: int


class Volume:
    """One file of an index. It stays open, so that it can be read even after another program has deleted it."""

    def __init__(self, path: Path, *, is_new: bool = False) -> None:
        self.path = path
        self._descriptor = os.open(path, os.O_RDONLY | (os.O_CREAT | os.O_EXCL if is_new else 0), 0o600)
        weakref.finalize(self, os.close, self._descriptor)

    @property
    def size(self) -> int:
        """The file's size in bytes."""
        return os.fstat(self._descriptor).st_size

    def segments(self) -> list[Segment]:
        """Return the segments up to the first that is cut short or damaged."""
        segments = list(self._scan(checks_blobs=False))
        if segments and segments[-1].summary.written_at == os.fstat(self._descriptor).st_mtime:
            return segments
        return list(self._scan(checks_blobs=True))

    def read(self, address: BlobAddress) -> bytes:
        """Return a blob, or raise `DamagedIndex`. The volume is then deleted, and so made again by the next reader."""
        offset, size = address
        try:
            return zstandard.decompress(os.pread(self._descriptor, size, offset))
        except (OSError, zstandard.ZstdError):
            with suppress(OSError):
                self.path.unlink()
            raise DamagedIndex(f"the index {self.path.parent} is damaged; open the file again to rebuild it") from None

    def cut_after(self, segment: Segment) -> None:
        """Remove what follows a segment, and mark the rest as checked."""
        if self.size > segment.end_offset:
            os.truncate(self.path, segment.end_offset)
        os.utime(self.path, (segment.summary.written_at,) * 2)

    def _scan(self, *, checks_blobs: bool) -> Iterator[Segment]:
        offset, size = 0, self.size
        while offset + _HEADER.size <= size:
            blobs_size, summary_size, checksum = _HEADER.unpack(os.pread(self._descriptor, _HEADER.size, offset))
            start, offset = offset + _HEADER.size, offset + _HEADER.size + blobs_size + summary_size
            if offset > size:
                return
            if checks_blobs and zlib.crc32(os.pread(self._descriptor, offset - start, start)) != checksum:
                return
            try:
                summary = msgpack.decode(os.pread(self._descriptor, summary_size, start + blobs_size), type=Summary)
            except (DecodeError, UnicodeError):
                return
            yield Segment(self, summary, offset)


class SegmentWriter:
    """Gathers one segment's blobs, and then appends it to a volume."""

    def __init__(self, volume: Volume) -> None:
        self.blobs = bytearray()
        self._volume = volume
        self._offset = volume.size
        self._compressor = zstandard.ZstdCompressor(_COMPRESSION_LEVEL, write_checksum=True)

    def add(self, blob: bytes) -> BlobAddress:
        """Add a blob, and return where it will be."""
        compressed = self._compressor.compress(blob)
        address = self._offset + _HEADER.size + len(self.blobs), len(compressed)
        self.blobs += compressed
        return address

    def finish(self, summary: Summary) -> Segment:
        """Write the segment, or raise `OSError` and leave the volume as it was."""
        summary.written_at = int(time.time()) - _CLOCK_TICK_S
        encoded = msgpack.encode(summary)
        body = self.blobs + encoded
        data = _HEADER.pack(len(self.blobs), len(encoded), zlib.crc32(body)) + body
        with self._volume.path.open("ab", buffering=0) as file:
            if file.tell() != self._offset:
                raise OSError("another program has changed the index")
            if file.write(data) < len(data):
                file.truncate(self._offset)
                raise OSError("the disk is full")
        segment = Segment(self._volume, summary, self._offset + len(data))
        self._volume.cut_after(segment)
        return segment
