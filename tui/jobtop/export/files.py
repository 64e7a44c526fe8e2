"""Writing a file so that nobody ever sees half of it."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

_DESCRIPTORS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")


def encoded(pieces: Iterable[str | bytes]) -> Iterator[bytes]:
    return (piece if isinstance(piece, bytes) else piece.encode() for piece in pieces)


def write_atomically(path: Path, pieces: Iterable[str | bytes]) -> None:
    """Replace `path` with the text, or raise and leave it as it was."""
    if str(path).startswith(_DESCRIPTORS) or (path.exists() and not path.is_file()):
        # A pipe, or whatever /dev/stdout leads to, must be added to and not replaced.
        with path.open("ab") as device:
            device.writelines(encoded(pieces))
        return
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".jobtop-{secrets.token_hex(6)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.writelines(encoded(pieces))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
