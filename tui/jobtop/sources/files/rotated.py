"""Reads the parts of a rotated recording as one source."""

import os
from collections.abc import Hashable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from jobtop.protocol.framing import Batch, Unreadable
from jobtop.sources.base import Batches, Source, SourceOptions
from jobtop.sources.files.base import read_in_thread
from jobtop.sources.files.blocks import read_head
from jobtop.sources.files.events import EventFileSource, Markers, ResumableSource
from jobtop.sources.files.part_joiner import PartJoiner
from jobtop.sources.files.recording_parts import (
    INDEX_SUFFIX,
    FileName,
    epoch_of,
    files_named_like_parts,
    first_time_in,
    recording_id,
    recording_path,
)

NamedSource = tuple[str | None, Source]
"""A source, and the name that the user gave it."""
_CUT_PART = Unreadable("cut short; the next part goes on after a gap")
_MISSING_PART = Unreadable("the part after this one is missing; the next goes on after a gap")


def join_parts(sources: Sequence[NamedSource]) -> list[NamedSource]:
    """Replace the parts of each recording by one source. Read apart, each would count the whole cluster again."""
    # A pattern such as night* names the index too.
    sources = [(name, source) for name, source in sources if not _is_index(source.address)] or sources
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


def _is_index(address: str) -> bool:
    return address.endswith(INDEX_SUFFIX) and os.path.isdir(address)  # noqa: PTH112 (an address need not be a path)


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


def open_recording(path: Path) -> ResumableSource:
    """Return the source that reads all that is there of the recording at `path`."""
    files = [*files_named_like_parts(path), path] if path.is_file() else files_named_like_parts(path)
    keys = _recording_keys(files)
    own = [file for file in files if keys[file] == keys[files[-1]]] or [path]
    parts = [EventFileSource(str(file), SourceOptions()) for file in own]
    return RotatedRecordingSource(parts) if len(parts) > 1 else parts[0]


class RotatedRecordingSource(ResumableSource):
    """Reads two or more parts of one recording, in order."""

    is_live = False
    is_finite = True

    def __init__(self, parts: Sequence[EventFileSource]) -> None:
        super().__init__(str(recording_path(Path(parts[-1].address), Path(parts[-2].address))), parts[0].options)
        self._parts = parts

    @property
    def files(self) -> Sequence[str]:
        return [part.address for part in self._parts]

    def read(self) -> Batches:
        return read_in_thread(self.batches())

    def batches(self) -> Iterator[Batch]:
        joiner = PartJoiner(*self.start.joiner_state)
        self._parts[self.start.file_index].start = self.start
        for index, part in islice(enumerate(self._parts), self.start.file_index, None):
            name = Path(part.address).name
            for batch in part.batches():
                joined = joiner.join(batch)
                self.progress = (index + (part.progress or 0)) / len(self._parts)
                self.position = part.position and part.position._replace(file_index=index, joiner_state=joiner.state)
                yield replace(joined, unit=f"{name}, {batch.unit}")
            if part is self._parts[-1]:
                self.position = part.position and part.position._replace(file_index=index, joiner_state=joiner.state)
            else:
                self.position = None
                following = Path(self._parts[index + 1].address)
                is_restart = epoch_of(read_head(Path(part.address))) != epoch_of(read_head(following))
                # The model reports a cut only at the very end.
                if part.is_cut_recording:
                    yield Batch([_CUT_PART], f"{name}, part", index + 1)
                elif not is_restart and _begins_later(following, part.markers):
                    yield Batch([_MISSING_PART], f"{name}, part", index + 1)
                joiner.begin_part(part.markers, is_restart=is_restart)


def _begins_later(part: Path, ends: Markers) -> bool:
    """Whether a part begins at another time than the one before it ended."""
    times = [marker.at for marker in ends.values()]
    return None not in times and first_time_in(part) not in (None, *times)
