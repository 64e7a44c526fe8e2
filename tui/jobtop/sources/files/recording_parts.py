"""Names and finds the parts of a rotated recording.

A file's name is not enough: `run.481516.jsonl` may be a part of `run.jsonl`, or be named after a job. But every part
of one recording opens with a `history` event of the same `epoch`, which the recorder draws at random.
"""

import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from jobtop.sources.files.blocks import read_head

_NAME = re.compile(r"(.*?)((?:\.[0-9]{6})*)((?:\.(?:jsonl?|ndjson))?(?:\.gz)?)", re.IGNORECASE | re.DOTALL)
_EPOCH = re.compile(rb'[\r\n]\{\s*"type":\s*"history",[^\r\n]*?"epoch":\s*"([^"]+)"')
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
    return found[1] if found else None


def find_parts(path: Path) -> list[Path]:
    """Return the numbered files that a recorder writing to `path` left beside it.

    A lone recording with a number in its name is not one of them, and nor is a copy of `path`.
    """
    heads_by_id: dict[bytes, dict[Path, bytes]] = defaultdict(dict)
    for file in [path, *_files_named_like_parts(path)]:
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


def _files_named_like_parts(path: Path) -> list[Path]:
    stem, numbers, extensions = FileName.of(path)
    pattern = re.compile(re.escape(stem + numbers) + r"\.[0-9]{6}" + re.escape(extensions))
    # A folder may let files be made in it, and not be listed.
    with suppress(PermissionError):
        return [file for file in path.parent.iterdir() if pattern.fullmatch(file.name) and file.is_file()]
    return []
