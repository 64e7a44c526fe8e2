"""Opens a recording from its index, and extends the index with whatever has to be read."""

import hashlib
import logging
import os
import pickle
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from msgspec import msgpack

import jobtop
from jobtop.errors import DamagedIndex
from jobtop.history.history import FleetHistory
from jobtop.history.index.fingerprints import Fingerprint, is_untouched, take_fingerprint
from jobtop.history.index.folder import Coverage, IndexFolder, delete_unused_indexes, folders_for
from jobtop.history.index.model_codec import Pages, encode_model, overwrite_model
from jobtop.history.index.saved import KeyframeLoader, SavedSegment
from jobtop.history.index.spacing import segment_events
from jobtop.history.index.volumes import Segment, SegmentWriter, Summary, Volume
from jobtop.sources.files.events import ReadPosition, ResumableSource
from jobtop.sources.files.recording_parts import first_time_in

VOLUME_BYTES = 64 * 2**20
_SHORT_END_SHARE = 10
"""How many times shorter than usual the segment at the end of the files may be."""
_MAX_SKIP_BYTES = 2**22
"""The most that a reader should decompress to find where it goes on. Past it, even a tiny last segment is saved."""
_DEFINING_PACKAGES = ("protocol", "model", "history", "sources/files")

_logger = logging.getLogger(__name__)


class RecordingIndex:
    """The index of the files that are a model's only source.

    Making one gives the model and its history the last state that is indexed, and has the source begin there. Call
    `after_batch` as the rest is read. Nothing here fails a command: without an index, reading only takes longer.
    """

    def __init__(self, source: ResumableSource, history: FleetHistory, settings: str = "") -> None:
        """`settings` stands for any options that make the model differ from the default one."""
        self.is_outdated = False
        """Whether it has stopped growing because of a rotation. A new one, of the files as they are now, can go on."""
        self._source = source
        self._history = history
        self._files = [Path(file) for file in source.files]
        self._key = hashlib.sha256(f"{_code_version()} {settings!r}".encode()).hexdigest()[:16]
        self._loader = KeyframeLoader(history.live)
        self._segments: list[Segment] = []
        self._fingerprints: list[Fingerprint] = []
        """The fingerprints of the files up to the one that the last segment ends in."""
        self._position = ReadPosition()
        """Where the last segment ends."""
        self._pages: Pages = {}
        self._folder: IndexFolder | None = None
        """Where to write, for as long as that works."""
        self._statuses: list[os.stat_result] = []
        try:
            self._statuses = [file.stat() for file in self._files]
            self._open(folders_for(Path(source.address), self._files, settings))
        except OSError as error:
            self._stop_writing(error)

    @property
    def has_file_been_replaced(self) -> bool:
        """Whether a file that was read since the last segment has lost its name, as at a rotation.

        Later files do not count, or an index that is far behind a recording would have to start again at each rotation.
        """
        position = self._source.position
        read = slice(self._position.file_index, position.file_index + 1 if position else None)
        with suppress(OSError):
            return [file.stat().st_ino for file in self._files[read]] != [each.st_ino for each in self._statuses[read]]
        return True

    def after_batch(self, *, is_last: bool) -> None:
        """Save a segment if one is due. All that the source has given must have been applied."""
        if self._folder and (position := self._source.position) and self._is_due(position, is_last=is_last):
            try:
                self._save(self._folder, position)
            except OSError as error:
                self._stop_writing(error)
        if is_last:
            self._release_folder()

    def _open(self, folders: Sequence[IndexFolder]) -> None:
        """Restore from the first folder that covers anything, and else choose one to write to."""
        for folder in folders:
            self._folder = folder if folder.is_writable else None
            try:
                if self._folder and folder.path.exists():
                    folder.lock()
            except OSError as error:
                self._stop_writing(error)
            if self._restore(folder.coverage(self._files, self._key, self._source.address)):
                if self._folder:
                    folder.keep_only(self._segments)
                return
            if folder.is_writable:
                return

    def _restore(self, coverage: Coverage) -> bool:
        if not (segments := coverage.segments):
            return False
        try:
            saved, (position, record) = self._loader.load(segments[-1])
        except (DamagedIndex, pickle.UnpicklingError) as error:
            _logger.info("not using the index: %s", error)
            return False
        self._segments, self._fingerprints = coverage
        self._pages = self._loader.pages_in(segments[-1].volume)
        self._source.start = self._position = position._replace(file_index=len(self._fingerprints) - 1)
        overwrite_model(self._history.live, saved)
        first, first_file = segments[0].summary, self._fingerprints[0].number
        starts_in_deleted_file = first.files[-1].number < first_file
        stored = [SavedSegment(segment, self._loader) for segment in segments]
        not_before = first_time_in(self._files[0]) if first_file else None
        self._history.restore(stored, stored, record, first.end if starts_in_deleted_file else 0, not_before or 0)
        return True

    def _is_due(self, position: ReadPosition, *, is_last: bool) -> bool:
        if not self._history.is_complete:
            return False
        unsaved = self._history.event_count - (self._segments[-1].summary.end if self._segments else 0)
        usual = segment_events(self._history.live)
        if not is_last or not self._segments:
            return unsaved >= usual
        is_far = self._position.offset.skip > _MAX_SKIP_BYTES and position != self._position
        # A file whose time has changed is read whole to check it, until the index has its new time.
        is_touched = not all(map(is_untouched, self._statuses, self._fingerprints))
        return unsaved >= usual // _SHORT_END_SHARE or is_far or is_touched

    def _save(self, folder: IndexFolder, position: ReadPosition) -> None:
        if not folder.is_writable:
            raise OSError("the disk is nearly full")
        if not self._segments:
            delete_unused_indexes()
            folder.lock()
            folder.keep_only([])
        files = self._update_fingerprints(position.file_index)
        if self.has_file_been_replaced:
            self.is_outdated = True
            raise OSError("a file was replaced while it was read")
        fleet, start = self._history.live, self._segments[-1].summary.end if self._segments else 0
        blocks, record = self._history.to_save(start)
        if not self._history.is_complete:
            raise OSError("the history has dropped events")
        writer = SegmentWriter(self._volume_to_write(folder))
        keyframe, self._pages = encode_model(fleet, (position, record), self._pages, writer.add)
        summary = Summary(
            key=self._key,
            address=self._source.address if self._source.address in fleet.clusters else None,
            start=start,
            end=self._history.event_count,
            clocks={name: cluster.clock.now for name, cluster in fleet.clusters.items()},
            files=files,
            events=writer.add(msgpack.encode(blocks)),
            keyframe=writer.add(keyframe),
        )
        self._segments.append(writer.finish(summary))
        self._position = position
        saved = SavedSegment(self._segments[-1], self._loader)
        self._history.on_saved(saved, saved)

    def _update_fingerprints(self, last_index: int) -> list[Fingerprint]:
        """Take the fingerprints of the files up to this one, and return those that the next segment must hold."""
        fingerprints, updated = self._fingerprints, []
        for index, file in enumerate(self._files[: last_index + 1]):
            if index == len(fingerprints):
                fingerprints.append(Fingerprint(fingerprints[-1].number + 1 if fingerprints else 0))
            if index >= self._position.file_index or not is_untouched(self._statuses[index], fingerprints[index]):
                fingerprints[index] = take_fingerprint(file, fingerprints[index])
                updated.append(fingerprints[index])
        return updated

    def _volume_to_write(self, folder: IndexFolder) -> Volume:
        """Return the last volume, or a new one once that is full or has a share in files that have been deleted."""
        if self._segments:
            last = self._segments[-1].volume
            holds_deleted_files = self._fingerprints[0].number > 0 and last is self._segments[0].volume
            if last.size < VOLUME_BYTES and not holds_deleted_files:
                return last
        self._pages = {}
        return folder.new_volume()

    def _stop_writing(self, error: OSError) -> None:
        _logger.info("not writing the index: %s", error)
        self._release_folder()

    def _release_folder(self) -> None:
        if self._folder:
            self._folder.unlock()
        self._folder, self._pages = None, {}


@cache
def _code_version() -> str:
    """Return a digest of the code that decides what an index holds."""
    root, digest = Path(jobtop.__file__).parent, hashlib.sha256(repr(sys.version_info[:2]).encode())
    for file in sorted(file for package in _DEFINING_PACKAGES for file in (root / package).rglob("*.py")):
        digest.update(file.read_bytes())
    return digest.hexdigest()
