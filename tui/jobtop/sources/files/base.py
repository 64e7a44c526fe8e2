"""The base class of sources that read a file or a pipe."""

import os
import re
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from difflib import get_close_matches
from io import BufferedReader
from pathlib import Path

from jobtop.errors import SourceError
from jobtop.protocol.framing import Batch
from jobtop.sources.base import Batches, Source, SourceOptions
from jobtop.sources.entry_points import source_kinds
from jobtop.sources.files.blocks import gunzip_if_needed, read_blocks
from jobtop.timing.threads import run_in_daemon_thread

STANDARD_INPUT = "-"
_SCHEME_BEFORE_SECRET = re.compile(r"\s*[\w+.-]+(:|//)(?=.*[@?\s])", re.DOTALL)
"""Matches the start of what looks like a URL with a user or a query, or like a command with arguments."""


class FileSource(Source):
    """A source that reads a file or a pipe once, plain or gzipped. A subclass gives the format in `translate`."""

    is_live = False

    def __init__(self, address: str, options: SourceOptions) -> None:
        super().__init__(_display_address(address), options)
        self._path = None if address == STANDARD_INPUT else Path(address)
        self.is_finite = self._path is not None and os.path.isfile(self._path)  # noqa: PTH113 (Path's may raise)
        self._descriptor = 0
        """What is read if there is no path."""

    @property
    def files(self) -> Sequence[str]:
        return [str(self._path or f"/dev/fd/{self._descriptor}")]

    @abstractmethod
    def translate(self, blocks: Iterator[bytes]) -> Iterator[Batch]:
        """Turn the content into events. Taking a block may raise one of `GZIP_ERRORS`."""

    def check(self) -> None:
        # Opening a named pipe would use up its writer.
        if self.is_finite or not os.path.exists(self._path or ""):  # noqa: PTH110
            next(self.batches())

    def read(self) -> Batches:
        return read_in_thread(self.batches())

    def batches(self) -> Iterator[Batch]:
        """Read the whole file as batches. Unlike `read`, this blocks."""
        return self._read_with(self.translate)

    def _blocks_of(self, file: BufferedReader) -> Iterator[bytes]:
        return read_blocks(gunzip_if_needed(file))

    def _read_with(self, translate: Callable[[Iterator[bytes]], Iterator[Batch]]) -> Iterator[Batch]:
        try:
            with open(self._path or self._descriptor, "rb", closefd=self._path is not None) as file:
                yield Batch()
                for batch in translate(self._blocks_of(file)):
                    if self.is_finite:
                        self.progress = min(1, file.tell() / max(1, os.fstat(file.fileno()).st_size))
                    yield batch
        except FileNotFoundError:
            raise SourceError(_no_such_file(self.address)) from None
        except OSError as error:
            raise SourceError(f"cannot read it: {error.strerror or error}") from None


async def read_in_thread(batches: Iterator[Batch]) -> Batches:
    """Yield the batches of an iterator that blocks, off the event loop."""
    while (batch := await run_in_daemon_thread(lambda: next(batches, None))) is not None:
        yield batch


def _display_address(address: str) -> str:
    """Return the name to show for a path. One that is missing may be a mistyped address, which may hold a secret."""
    if address == STANDARD_INPUT:
        return "stdin"
    scheme = _SCHEME_BEFORE_SECRET.match(address)
    return f"{scheme[0]}…" if scheme and not os.path.exists(address) else address  # noqa: PTH110 (Path's may raise)


def _no_such_file(address: str) -> str:
    nearest = get_close_matches(address.partition(":")[0], source_kinds().names, 1)
    hint = f"did you mean {nearest[0]}?" if nearest else "jobtop --help lists the sources"
    return f"no such file; {hint}"
