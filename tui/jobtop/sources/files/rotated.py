"""Reads the parts of a rotated recording as one source."""

from collections.abc import Hashable, Sequence
from contextlib import aclosing
from pathlib import Path

from msgspec.structs import replace

from jobtop.protocol.framing import Batch, Unreadable
from jobtop.sources.base import Batches, Source
from jobtop.sources.files.blocks import read_head
from jobtop.sources.files.events import EventFileSource
from jobtop.sources.files.recording_parts import FileName, recording_id

NamedSource = tuple[str | None, Source]
"""A source, and the name that the user gave it."""
_CUT_PART = Unreadable("cut short; the next part goes on after a gap")


def join_parts(sources: Sequence[NamedSource]) -> list[NamedSource]:
    """Replace the parts of each recording by one source. Read apart, each would count the whole cluster again."""
    files = {
        source: Path(source.address)
        for name, source in sources
        if name is None and isinstance(source, EventFileSource) and source.is_finite and not source.options.map
    }
    in_order = sorted(files, key=lambda source: _part_order(files[source]))
    recording_of = _recording_keys([files[source] for source in in_order])
    groups: dict[Hashable, list[NamedSource]] = {}
    for name, source in sources:
        key = recording_of[files[source]] if source in files else source
        groups.setdefault(key, []).append((name, source))
    joined: list[NamedSource] = []
    for key, group in groups.items():
        parts = {files[source]: source for source in in_order if recording_of[files[source]] == key}
        if len(parts) > 1:
            joined.append((None, RotatedRecordingSource(list(parts.values()))))
        else:
            joined += group
    return joined


def _part_order(path: Path) -> tuple[int, str]:
    """Sort parts by number, and then the file that was being written, whose name has one number fewer."""
    numbers = FileName.of(path).numbers
    return -len(numbers), numbers


def _recording_keys(paths: Sequence[Path]) -> dict[Path, Hashable]:
    """Return for each path, given in order, a key that the parts of one recording share."""
    keys: dict[Path, Hashable] = {}
    latest: dict[tuple[Path, str], Hashable] = {}
    for path in paths:
        name, head = (path.parent, FileName.of(path).stem), read_head(path)
        if found_id := recording_id(head):
            keys[path] = latest[name] = (name, found_id)
        else:
            # A recorder that is stopped as it rotates leaves its last file empty.
            keys[path] = path if head else latest.get(name, path)
    return keys


def _recording_path(last: Path, previous: Path) -> Path:
    """Return the name that the recording was made under, from its last two files."""
    stem, numbers, extensions = FileName.of(last)
    if len(numbers) < len(FileName.of(previous).numbers):
        return last
    return last.with_name(stem + numbers.rpartition(".")[0] + extensions)


class RotatedRecordingSource(Source):
    """Reads two or more parts of one recording, in order."""

    is_live = False
    is_finite = True

    def __init__(self, parts: Sequence[EventFileSource]) -> None:
        super().__init__(str(_recording_path(Path(parts[-1].address), Path(parts[-2].address))), parts[0].options)
        self._parts = parts

    @property
    def files(self) -> Sequence[str]:
        return [part.address for part in self._parts]

    async def read(self) -> Batches:
        for index, part in enumerate(self._parts):
            name = Path(part.address).name
            async with aclosing(part.read()) as batches:
                async for batch in batches:
                    self.progress = (index + (part.progress or 0)) / len(self._parts)
                    yield replace(batch, unit=f"{name}, {batch.unit}")
            # The model reports a cut only at the very end.
            if part.is_cut_recording and part is not self._parts[-1]:
                yield Batch([_CUT_PART], f"{name}, part", index + 1)
