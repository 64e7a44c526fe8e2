"""Splits blocks of bytes into lines, whatever their line ends."""

from collections.abc import Iterable, Iterator
from io import IncrementalNewlineDecoder

from jobtop.protocol.framing import BOM, MAX_FRAME_BYTES

Lines = list[bytes | None]
"""The lines of one read. None is a line that is over the limit."""


class LineSplitter:
    """Cuts a stream into lines as its blocks come."""

    def __init__(self) -> None:
        self._pending: bytearray | None = bytearray()
        """The start of a line whose end has not come, or None once that line is over the limit."""
        self._newlines = IncrementalNewlineDecoder(None, translate=True)

    def feed(self, block: bytes) -> Lines:
        """Return the lines that this block completes."""
        # Latin-1 leaves every byte as it is.
        first, *rest = self._newlines.decode(block.decode("latin-1")).encode("latin-1").split(b"\n")
        if self._pending is not None:
            self._pending += first
            if len(self._pending) > MAX_FRAME_BYTES:
                self._pending = None
        if not rest:
            return []
        lines = [None if self._pending is None else bytes(self._pending), *rest[:-1]]
        self._pending = bytearray(rest[-1])
        # Files joined with cat may have a BOM at the start of any line.
        return [line and line.removeprefix(BOM) for line in lines]

    def finish(self) -> Lines:
        """Return the last line, if the stream ended without a line end."""
        return self.feed(b"\n") if self._pending is None or self._pending else []


def split_lines(blocks: Iterable[bytes]) -> Iterator[Lines]:
    """Yield the whole lines that each read brings, so that a slow pipe's lines apply as they come."""
    splitter = LineSplitter()
    for block in blocks:
        # An empty block says that a file that is being followed has nothing new.
        if (lines := splitter.feed(block)) or not block:
            yield lines
    if lines := splitter.finish():
        yield lines
