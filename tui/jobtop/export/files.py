"""Writes an export to a file: compressed if its name says so, and atomically."""

import os
import secrets
import shutil
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path, PurePath

from jobtop.export.catalog import FORMATS

_DESCRIPTORS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")
GZIP_WBITS = 31
"""The `wbits` that makes zlib read and write the gzip format."""


def encode_pieces(pieces: Iterable[str | bytes]) -> Iterator[bytes]:
    """Encode those pieces of a file that are text as UTF-8."""
    return (piece if isinstance(piece, bytes) else piece.encode() for piece in pieces)


def is_gzipped(path: PurePath) -> bool:
    """Return whether a file's name says that it is compressed with gzip."""
    return path.suffix.lower() == ".gz"


def gzip_pieces(pieces: Iterable[bytes], level: int = zlib.Z_DEFAULT_COMPRESSION) -> Iterator[bytes]:
    """Yield the pieces of a file, compressed with gzip."""
    compressor = zlib.compressobj(level, wbits=GZIP_WBITS)
    yield from map(compressor.compress, pieces)
    yield compressor.flush()


def encode_for_path(path: PurePath, pieces: Iterable[str | bytes], format_name: str = "") -> Iterator[bytes]:
    """Return the bytes to write to a file: gzipped if its name says so, unless the format is compressed already."""
    is_compressed = format_name in FORMATS and FORMATS[format_name].is_binary
    return gzip_pieces(encode_pieces(pieces)) if is_gzipped(path) and not is_compressed else encode_pieces(pieces)


def write_atomically(path: Path, pieces: Iterable[str | bytes], *, is_private: bool = False) -> None:
    """Replace `path` with the text, or raise and leave it as it was. Only its owner can read a private file."""
    if str(path).startswith(_DESCRIPTORS) or (path.exists() and not path.is_file()):
        # A pipe, or whatever /dev/stdout leads to, must be added to and not replaced.
        with path.open("ab") as device:
            device.writelines(encode_pieces(pieces))
        return
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".jobtop-{secrets.token_hex(6)}.tmp")
    try:
        with open(draft, "xb", opener=partial(os.open, mode=0o600 if is_private else 0o666)) as file:
            if target.exists() and not is_private:
                shutil.copymode(target, draft)
            file.writelines(encode_pieces(pieces))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
