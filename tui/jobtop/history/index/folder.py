"""The folder of one index: where it is, who may write to it, and which of its segments fit the recording."""

import fcntl
import hashlib
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from io import BufferedWriter
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_cache_path

from jobtop.history.index.fingerprints import Fingerprint, matches
from jobtop.history.index.volumes import Segment, Volume
from jobtop.sources.files.recording_parts import INDEX_LOCK, INDEX_VOLUMES, delete_index, index_path
from jobtop.sources.files.rotated import open_recording

SPARE_BYTES = 256 * 2**20
"""The disk space that an index leaves free, so that it never costs a recording its room."""
_UNUSED_S = 14 * 86400


class Coverage(NamedTuple):
    """The part of an index that fits some files."""

    segments: list[Segment]
    """The usable segments. If files have been deleted, the first may be only for its keyframe."""
    fingerprints: list[Fingerprint]
    """The fingerprints of the files that the segments reach into."""


class IndexFolder:
    """A folder that holds an index, or can. Only its owner uses it, as it shows all that the recording does."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock: BufferedWriter | None = None

    @property
    def is_usable(self) -> bool:
        """Whether it is this user's, or does not exist yet."""
        try:
            return self.path.lstat().st_uid == os.getuid() and self.path.is_dir()
        except OSError as error:
            return isinstance(error, FileNotFoundError)

    @property
    def is_writable(self) -> bool:
        """Whether it can be made or added to, with room to spare."""
        existing = next(folder for folder in (self.path, *self.path.parents) if os.path.exists(folder))  # noqa: PTH110
        return os.access(existing, os.W_OK) and shutil.disk_usage(existing).free > SPARE_BYTES

    def lock(self) -> None:
        """Make the folder if need be, and become its one writer; or raise `OSError`."""
        if self._lock is not None:
            return
        self.path.mkdir(0o700, parents=True, exist_ok=True)
        if not self.is_usable:
            raise PermissionError(f"{self.path} is not this user's")
        self._lock = (self.path / INDEX_LOCK).open("wb")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.unlock()
            raise
        except OSError:
            pass  # Some cluster file systems have no locks. There `SegmentWriter` finds a second writer.

    def unlock(self) -> None:
        """Let others write."""
        if self._lock is not None:
            self._lock.close()
            self._lock = None

    def coverage(self, files: Sequence[Path], key: str, address: str) -> Coverage:
        """Return what can be used for these files. Only files before the first may have been deleted since."""
        segments = list(self._unbroken_segments(key, address))
        indexed = list({each.number: each for segment in segments for each in segment.summary.files}.values())

        def is_match(file: Path, fingerprint: Fingerprint) -> bool:
            return matches(file, fingerprint, may_have_grown=fingerprint is indexed[-1])

        deleted = sum(1 for _ in takewhile(lambda fingerprint: not is_match(files[0], fingerprint), indexed))
        later = takewhile(lambda pair: is_match(*pair), zip(files[1:], indexed[deleted + 1 :], strict=False))
        found = [*indexed[deleted : deleted + 1], *(fingerprint for _, fingerprint in later)]
        before = [each for each in segments if found and _last_file(each) < found[0].number]
        within = [each for each in segments if found and found[0].number <= _last_file(each) <= found[-1].number]
        if not within or not (before or within[0].summary.start == 0):
            return Coverage([], [])
        return Coverage(before[-1:] + within, [each for each in found if each.number <= _last_file(within[-1])])

    def keep_only(self, segments: Sequence[Segment]) -> None:
        """Delete the volumes that hold none of these segments, and whatever follows the last in each of the others."""
        last_by_path = {segment.volume.path: segment for segment in segments}
        for path in self.path.glob(INDEX_VOLUMES):
            if segment := last_by_path.get(path):
                segment.volume.cut_after(segment)
            else:
                path.unlink()

    def new_volume(self) -> Volume:
        """Create a volume after all others."""
        number = max((int(path.name) for path in self.path.glob(INDEX_VOLUMES)), default=0) + 1
        return Volume(self.path / f"{number:06}", is_new=True)

    def _unbroken_segments(self, key: str, address: str) -> Iterator[Segment]:
        end = None
        for path in sorted(self.path.glob(INDEX_VOLUMES)):
            for segment in Volume(path).segments():
                summary = segment.summary
                if summary.key != key or summary.address not in (None, address) or end not in (None, summary.start):
                    return
                end = summary.end
                yield segment


def folders_for(address: Path, files: Sequence[Path], settings: str) -> list[IndexFolder]:
    """Return where the index of some files may be, the best place first.

    It is beside the recording if it is of all its parts, read with the default settings. Any other goes to the cache.
    """
    names = [file.name for file in files]
    is_whole = names == [Path(file).name for file in open_recording(address).files]
    subject = os.fsencode(repr((str(address.resolve()), settings, is_whole or names)))
    paths = [_cache_path() / hashlib.sha256(subject).hexdigest()[:20]]
    if is_whole and not settings:
        paths.insert(0, index_path(address.absolute()))
    return [folder for folder in map(IndexFolder, paths) if folder.is_usable]


def delete_unused_indexes() -> None:
    """Delete the indexes in the user's cache that have not been opened for two weeks."""
    for lock in _cache_path().glob(f"*/{INDEX_LOCK}"):
        with suppress(OSError):
            if lock.stat().st_mtime < time.time() - _UNUSED_S:
                delete_index(lock.parent)


def _cache_path() -> Path:
    return user_cache_path("jobtop") / "indexes"


def _last_file(segment: Segment) -> int:
    return segment.summary.files[-1].number
