"""Reads one of DUCC's process files, or a log folder of them, once or as they change."""

import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jobtop.errors import SourceError
from jobtop.protocol.events import Job, Process, SourceEvent
from jobtop.protocol.framing import Batch, Unreadable
from jobtop.sources.base import SourceOptions
from jobtop.sources.ducc.field_parsers import is_ducc_id
from jobtop.sources.ducc.process_files.codec import job_id_of, read_processes
from jobtop.sources.ducc.states import WORDS
from jobtop.sources.files.base import FileSource
from jobtop.sources.files.blocks import gunzip_if_needed, read_blocks, read_json_object
from jobtop.sources.files.detect import PROCESS_FILE_NAME

DEFAULT_INTERVAL_S = 2.0
SILENT_AFTER_S = 120
"""How old a file is when its driver counts as gone. A driver writes every 10 s or so, but never that it has ended."""
REWRITE_S = 1.0
"""A file that stays unreadable for this long is not just being rewritten."""
MAX_FILES = 10_000
_RETRY_S = 0.1


@dataclass
class _FileState:
    """What was last seen of one file."""

    stamp: tuple[int, ...] = ()
    """Its inode, size and times, which show whether it has changed."""
    job: str | None = None
    """None until a good copy has been read."""
    written_at: float = 0
    process_ids: set[str] = field(default_factory=set)
    is_silent: bool = False
    failing_since: float | None = None
    is_failure_reported: bool = False


class ProcessFilesSource(FileSource):
    """The processes in DUCC's process files, with a job for each file."""

    def __init__(self, address: str, options: SourceOptions) -> None:
        super().__init__(address, options)
        self.is_finite = self._path is not None and not options.follows_files
        self.is_live = self._path is not None and options.follows_files
        self._file_states: dict[Path, _FileState] = {}

    def translate(self, blocks: Iterator[bytes]) -> Iterator[Batch]:
        try:
            document = read_json_object(blocks)
        except ValueError as error:
            raise SourceError(f"cannot read the process file: {error}") from None
        yield Batch.of([SourceEvent(words=WORDS)])
        yield Batch.of(read_processes(document, job_id_of(document, None)), "process file")

    def check(self) -> None:
        self._list_files()

    def batches(self) -> Iterator[Batch]:
        while True:
            files = self._list_files()
            self._file_states = {path: self._file_states.get(path) or _FileState() for path in files}
            # Followed files are on this machine's clock. Otherwise it stops when the newest was written.
            now = time.time() if self.is_live else None
            yield Batch.of([SourceEvent(ts=now, polled_at=now, words=WORDS)])
            yield from self._scan(files)
            while failing := [path for path in files if self._is_being_rewritten(self._file_states[path])]:
                time.sleep(_RETRY_S)
                yield from self._scan(failing)
            if not self.is_live:
                return
            time.sleep(self.options.interval_s or DEFAULT_INTERVAL_S)

    def _list_files(self) -> list[Path]:
        """Return the path itself, or the process files in it and in its immediate folders."""
        assert self._path is not None
        try:
            if not self._path.is_dir():
                self._path.stat()
                return [self._path]
            folders = [self._path, *sorted(self._path.iterdir(), key=lambda path: (len(path.name), path.name))]
        except OSError as error:
            raise SourceError(f"cannot read it: {error.strerror}") from None
        files = [folder / PROCESS_FILE_NAME for folder in folders]
        files = [path for path in files if os.path.isfile(path)]  # noqa: PTH113 (Path's may raise)
        if not files:
            raise SourceError(f"Is a directory, and neither it nor a folder in it has DUCC's {PROCESS_FILE_NAME}")
        if len(files) > MAX_FILES:
            raise SourceError(f"it has more than the limit of {MAX_FILES:,} jobs; name the folders that you want")
        return files

    @staticmethod
    def _is_being_rewritten(file_state: _FileState) -> bool:
        return file_state.failing_since is not None and not file_state.is_failure_reported

    def _scan(self, files: list[Path]) -> Iterator[Batch]:
        for path in files:
            file_state = self._file_states[path]
            if items := [*self._reload(path, file_state), *self._silence_events(file_state)]:
                unit = f"{_as_text(path.parent.name or '.')}/{_as_text(path.name)}, item"
                yield Batch.of(items, unit, range(len(items)))

    def _reload(self, path: Path, file_state: _FileState) -> Sequence[Job | Process | Unreadable]:
        """Return a file's events, if it has changed since it was last read."""
        try:
            status = path.stat()
            stamp = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            if stamp == file_state.stamp and not self._is_being_rewritten(file_state):
                return []
            file_state.stamp = stamp
            with path.open("rb") as file:
                content = gunzip_if_needed(file)
                document = read_json_object(read_blocks(content))
        except (OSError, ValueError) as error:
            return self._handle_failure(file_state, getattr(error, "strerror", None) or str(error))
        # DUCC leaves the time out of the gzip header. Where there is one, it has outlived any copying.
        file_state.written_at = getattr(content, "mtime", None) or int(status.st_mtime)
        if self.is_live:
            # A file server whose clock is ahead would move ours.
            file_state.written_at = min(file_state.written_at, int(time.time()))
        file_state.failing_since, file_state.is_failure_reported = None, False
        file_state.job = file_state.job or self._job_id(path, document)
        processes = list(read_processes(document, file_state.job))
        before = file_state.process_ids
        file_state.process_ids = {
            each.id for each in processes if isinstance(each, Process) and isinstance(each.id, str)
        }
        gone = [Process(job=file_state.job, id=id, removed=True) for id in before - file_state.process_ids]
        file_state.is_silent = False
        job = Job(ts=file_state.written_at, id=file_state.job, state=None, reason=None)
        return [job, *processes, *gone]

    def _job_id(self, path: Path, document: dict[str, Any]) -> str:
        """Return the id of a file's job. A copy whose id another file already has is named after its folder."""
        folder = _as_text(Path(os.path.abspath(path)).parent.name)  # noqa: PTH100 (resolve would follow links)
        job = job_id_of(document, folder)
        is_taken = not is_ducc_id(folder) and any(file_state.job == job for file_state in self._file_states.values())
        return folder if is_taken else job

    def _handle_failure(self, file_state: _FileState, cause: str) -> list[Unreadable]:
        """Report an unreadable file, once it has stayed so for `REWRITE_S`. The last good copy stays.

        The driver writes in place, so a reader meets half-written files.
        """
        file_state.failing_since = file_state.failing_since or time.monotonic()
        if file_state.is_failure_reported or time.monotonic() - file_state.failing_since < REWRITE_S:
            return []
        if file_state.job is None and len(self._file_states) == 1:
            self._file_states.clear()
            raise SourceError(f"the process file is half-written or damaged: {cause}")
        file_state.is_failure_reported = True
        return [Unreadable(cause + ("; showing the last good copy" if file_state.job else ""))]

    @staticmethod
    def _silence_events(file_state: _FileState) -> list[Job]:
        """Stop the clock of a job whose driver has stopped writing, whatever its last file says."""
        if file_state.job is None or file_state.is_silent or time.time() - file_state.written_at < SILENT_AFTER_S:
            return []
        file_state.is_silent = True
        reason = "its driver has stopped writing the process file"
        return [Job(ts=file_state.written_at, id=file_state.job, state="unknown", reason=reason)]


def _as_text(name: str) -> str:
    return os.fsencode(name).decode(errors="replace")
