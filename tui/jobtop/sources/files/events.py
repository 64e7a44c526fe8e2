"""Reads a file of protocol events."""

import re
from collections.abc import Iterator
from contextlib import aclosing
from itertools import chain

from jobtop.errors import SourceError
from jobtop.protocol.framing import MAX_FRAME_BYTES, Batch, Unreadable, parse_line
from jobtop.sources.base import Batches, SourceOptions
from jobtop.sources.files.base import FileSource
from jobtop.sources.files.blocks import GZIP_ERRORS, TOO_LONG, Truncated, describe_gzip_error
from jobtop.sources.files.lines import Lines, split_lines

_ARRAY_START = re.compile(rb"\s*\[\s*(\{|$)")


class EventFileSource(FileSource):
    """A file of protocol events, such as a recording: JSON Lines, or one JSON array."""

    def __init__(self, address: str, options: SourceOptions) -> None:
        super().__init__(address, options)
        self._recording_stages: dict[str, object] = {}
        """Of the last `recording` event of each source in the file."""

    @property
    def is_cut_recording(self) -> bool:
        """Whether what has been read is a recording without its end."""
        return any(stage in ("begin", "clock") for stage in self._recording_stages.values())

    async def read(self) -> Batches:
        """Read the events. The model warns of a cut recording, so its broken last line is not also rejected."""
        async with aclosing(super().read()) as batches:
            async for batch in batches:
                for item in batch.items:
                    if type(item) is dict and item.get("type") == "recording":
                        self._recording_stages[str(item.get("source"))] = item.get("stage")
                is_broken_end = len(batch.items) == 1 and isinstance(batch.items[0], Truncated)
                if not (is_broken_end and self.is_cut_recording):
                    yield batch

    def translate(self, blocks: Iterator[bytes]) -> Iterator[Batch]:
        return _parse_events(blocks)


def _parse_events(blocks: Iterator[bytes]) -> Iterator[Batch]:
    """Parse blocks of JSON Lines, or of one JSON array, into batches that know their line numbers."""
    line_count = 0
    is_exhausted = False

    def blocks_noting_end() -> Iterator[bytes]:
        nonlocal is_exhausted
        yield from blocks
        is_exhausted = True

    try:
        for lines in _join_multiline_array(split_lines(blocks_noting_end())):
            items: list[object] = []
            positions: list[int] = []
            for number, line in enumerate(lines, line_count + 1):
                found = [TOO_LONG] if line is None else parse_line(line)
                items += found
                positions += [number] * len(found)
            line_count += len(lines)
            # Only a line with no line end comes after the last block.
            if is_exhausted and len(items) == 1 and isinstance(items[0], Unreadable):
                items = [Truncated(items[0].cause)]
            is_one_array = len(items) > 1 and positions[0] == positions[-1] == line_count == 1
            if is_one_array:
                yield Batch(items, "event", range(1, len(items) + 1))
            else:
                yield Batch(items, "line", positions)
    except GZIP_ERRORS as error:
        yield Batch([describe_gzip_error(error)], "line", line_count + 1)


def _join_multiline_array(blocks: Iterator[Lines]) -> Iterator[Lines]:
    """Pass JSON Lines through, and give an array that is spread over many lines as a single line."""
    for lines in blocks:
        first = next((line for line in lines if line is None or line.strip()), b"")
        if first and _ARRAY_START.match(first) and _is_unreadable(first):
            lines = _read_array(chain([lines], blocks))
        yield lines
        if first != b"":
            break
    yield from blocks


def _read_array(blocks: Iterator[Lines]) -> Lines:
    """Join all remaining lines into one, or if they are not valid JSON, strip each of the array's syntax."""
    held: Lines = []
    size = 0
    for lines in blocks:
        held += lines
        size += sum(MAX_FRAME_BYTES if line is None else len(line) + 1 for line in lines)
        if size > MAX_FRAME_BYTES:
            raise SourceError(f"one JSON array is {TOO_LONG.cause}; convert it with jq -c '.[]'")
    whole = b"\n".join(filter(None, held))
    # A broken array is read line by line, which saves the events that have a line each.
    return [line and line.strip(b"[], ") for line in held] if _is_unreadable(whole) else [whole]


def _is_unreadable(text: bytes) -> bool:
    return any(isinstance(item, Unreadable) for item in parse_line(text)[:1])
