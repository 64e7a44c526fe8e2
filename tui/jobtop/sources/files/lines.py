"""Splits blocks of bytes into lines, whatever their line ends."""

from collections.abc import Iterable, Iterator
from io import IncrementalNewlineDecoder

from jobtop.protocol.framing import BOM, MAX_FRAME_BYTES

Lines = list[bytes | None]
"""The lines of one read. None is a line that is over the limit."""


def split_lines(blocks: Iterable[bytes]) -> Iterator[Lines]:
    """Yield the whole lines that each read brings, so that a slow pipe's lines apply as they come."""
    # The start of a line whose end has not come, or None once that line is over the limit.
    pending: bytearray | None = bytearray()
    newlines = IncrementalNewlineDecoder(None, translate=True)
    for block in blocks:
        # Latin-1 leaves every byte as it is.
        first, *rest = newlines.decode(block.decode("latin-1")).encode("latin-1").split(b"\n")
        if pending is not None:
            pending += first
            if len(pending) > MAX_FRAME_BYTES:
                pending = None
        if rest:
            # Files joined with cat may have a BOM at the start of any line.
            lines = [None if pending is None else bytes(pending), *rest[:-1]]
            yield [line and line.removeprefix(BOM) for line in lines]
            pending = bytearray(rest[-1])
        elif not block:
            # A file that is being followed has nothing new.
            yield []
    if pending is None or pending:
        yield [None if pending is None else bytes(pending).removeprefix(BOM)]
