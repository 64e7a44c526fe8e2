"""Chooses the source for a path by what the file holds. A format's module is imported only when it is needed."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path

from jobtop.protocol.framing import Batch
from jobtop.sources.base import SourceOptions
from jobtop.sources.files.base import STANDARD_INPUT, FileSource
from jobtop.sources.files.blocks import peek_head, read_head
from jobtop.sources.files.detect import FileKind, detect_kind
from jobtop.sources.files.events import EventFileSource


class PipeSource(EventFileSource):
    """Standard input or a named pipe, whose format is known only once reading has begun."""

    def __init__(self, address: str, options: SourceOptions) -> None:
        super().__init__(address, options)
        if options.map is not None and options.follows_files:
            self.follow()

    @property
    def is_read_once(self) -> bool:
        return True

    @property
    def reads_stdin(self) -> bool:
        """Whether it is standard input."""
        return self._path is None

    def follow(self) -> None:
        """Treat what comes as the present, unless standard input is in fact a file."""
        self.is_live = not (self.reads_stdin and stat.S_ISREG(os.fstat(self._descriptor).st_mode))

    def duplicate_stdin(self) -> None:
        """Read from a copy of standard input, so that the original can be given to the keyboard."""
        self._descriptor = os.dup(self._descriptor)

    def translate(self, blocks: Iterator[bytes]) -> Iterator[Batch]:
        head, blocks = peek_head(blocks)
        source_class = _source_class(detect_kind(head))
        if source_class is EventFileSource:
            return super().translate(blocks)
        return source_class(STANDARD_INPUT, self.options).translate(blocks)


def open_file(address: str, options: SourceOptions) -> FileSource:
    """Return the source that reads a file, a folder, a pipe or standard input."""
    if address != STANDARD_INPUT and os.path.isdir(address):  # noqa: PTH112 (Path's may raise)
        return _source_class("ducc processes")(address, options)
    if address != STANDARD_INPUT and os.path.isfile(address):  # noqa: PTH113
        if options.map is not None:
            return EventFileSource(address, options)
        path = Path(address)
        return _source_class(detect_kind(read_head(path), path.name))(address, options)
    return PipeSource(address, options)


def _source_class(kind: FileKind | None) -> type[FileSource]:
    match kind:
        case "ducc log":
            from jobtop.sources.ducc.logfile.source import DuccLogSource

            return DuccLogSource
        case "ducc processes":
            from jobtop.sources.ducc.process_files.source import ProcessFilesSource

            return ProcessFilesSource
        case "profile":
            from jobtop.sources.files.dcworms import ProfileSource

            return ProfileSource
        case "events" | None:
            return EventFileSource
