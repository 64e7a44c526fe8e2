"""Names and finds the parts of a rotated recording.

A file's name is not enough: `run.481516.jsonl` may be a part of `run.jsonl`, or be named after a job. But every part
of one recording opens with a `history` event of the same `epoch`, which the recorder draws at random. A relay that
restarts draws another, and gives the first as `continues`.
"""

import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from jobtop.sources.files.blocks import read_head

_NAME = re.compile(r"(.*?)((?:\.[0-9]{6})*)((?:\.(?:jsonl?|ndjson))?(?:\.gz)?)", re.IGNORECASE | re.DOTALL)
_EPOCH = re.compile(rb'[\r\n]\{\s*"type":\s*"history",[^\r\n]*?"epoch":\s*"([^"]+)"(?:,\s*"continues":\s*"([^"]+)")?')
_FIRST_TIME = re.compile(rb'"at":\s*([0-9]+(?:\.[0-9]+)?)')
INDEX_SUFFIX = ".idx"
INDEX_VOLUMES, INDEX_LOCK = "[0-9]" * 6, "lock"
"""The names of the files in an index's folder."""
_COMPARED_BYTES = 2**14


class FileName(NamedTuple):
    """A name such as `night.000002.jsonl.gz`, as `night`, `000002` and `.jsonl.gz`."""

    stem: str
    numbers: str
    extensions: str

    @classmethod
    def of(cls, path: Path) -> "FileName":
        """Split the last component of a path."""
        found = _NAME.fullmatch(path.name)
        assert found is not None
        return cls(*found.groups())


def part_path(path: Path, number: int) -> Path:
    """Return the path of one numbered part of the recording at `path`."""
    stem, numbers, extensions = FileName.of(path)
    return path.with_name(f"{stem}{numbers}.{number:06}{extensions}")


def recording_id(head: bytes) -> bytes | None:
    """Return the id that all parts of a recording share, given a file's start. None if it is not a recording."""
    found = _EPOCH.search(head)
    return (found[2] or found[1]) if found else None


def epoch_of(head: bytes) -> bytes | None:
    """Return the id of the recorder's run that wrote a file, given its start."""
    found = _EPOCH.search(head)
    return found[1] if found else None


def first_time_in(path: Path) -> float | None:
    """Return the time at which a recording's file begins."""
    found = _FIRST_TIME.search(read_head(path))
    return float(found[1]) if found else None


def recording_path(last: Path, previous: Path) -> Path:
    """Return the name that a recording was made under, from its last two files."""
    stem, numbers, extensions = FileName.of(last)
    if len(numbers) < len(FileName.of(previous).numbers):
        return last
    return last.with_name(stem + numbers.rpartition(".")[0] + extensions)


def index_path(path: Path) -> Path:
    """Return where the index of the recording at `path` is kept, if it is beside it."""
    return path.with_name(path.name + INDEX_SUFFIX)


def delete_index(folder: Path) -> None:
    """Delete an index as far as that is possible, and nothing else that may be in its folder."""
    with suppress(OSError):
        if (folder / INDEX_LOCK).exists():
            for file in [*folder.glob(INDEX_VOLUMES), folder / INDEX_LOCK]:
                file.unlink()
            folder.rmdir()


def find_parts(path: Path) -> list[Path]:
    """Return the numbered files that a recorder writing to `path` left beside it.

    A lone recording with a number in its name is not one of them, and nor is a copy of `path`.
    """
    heads_by_id: dict[bytes, dict[Path, bytes]] = defaultdict(dict)
    for file in [path, *files_named_like_parts(path)]:
        head = read_head(file)
        if found_id := recording_id(head):
            heads_by_id[found_id][file] = head[:_COMPARED_BYTES]
    parts = []
    for heads in heads_by_id.values():
        others = [heads[path]] if path in heads else heads.values()
        parts += [file for file, head in heads.items() if not all(_is_copy(head, other) for other in others)]
    return sorted(parts)


def _is_copy(head: bytes, other: bytes) -> bool:
    return head.startswith(other) or other.startswith(head)


def files_named_like_parts(path: Path) -> list[Path]:
    """Return, in order, the files that have the name of a part of the recording at `path`."""
    stem, numbers, extensions = FileName.of(path)
    pattern = re.compile(re.escape(stem + numbers) + r"\.[0-9]{6}" + re.escape(extensions))
    # A folder may let files be made in it, and not be listed.
    with suppress(PermissionError):
        return sorted(file for file in path.parent.iterdir() if pattern.fullmatch(file.name) and file.is_file())
    return []
