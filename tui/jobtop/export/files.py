"""Writing a file so that nobody ever sees half of it."""

import os
import secrets
import shutil
from collections.abc import Iterable
from pathlib import Path


def write_atomically(path: Path, pieces: Iterable[str]) -> None:
    """Replace `path` with the text, or raise and leave it as it was."""
    if path.exists() and not path.is_file():
        # /dev/stdout or a pipe must be written to, not replaced.
        with path.open("w", encoding="utf-8") as device:
            device.writelines(pieces)
        return
    target = path.resolve()
    draft = target.with_name(f".jobtop-{secrets.token_hex(6)}.tmp")
    try:
        with draft.open("x", encoding="utf-8") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
