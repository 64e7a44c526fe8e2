"""Reads a file of protocol events, or of messages for a map."""

import re
from collections.abc import Iterator
from contextlib import aclosing
from itertools import chain

from jobtop.errors import SourceError
from jobtop.protocol.framing import MAX_FRAME_BYTES, Batch, Unreadable, parse_line
from jobtop.sources.base import Batches, SourceOptions
from jobtop.sources.files.base import FileSource, read_in_thread
from jobtop.sources.files.blocks import GZIP_ERRORS, TOO_LONG, Truncated, describe_gzip_error
from jobtop.sources.files.json_lines import MessageJoiner, parse_messages
from jobtop.sources.files.lines import Lines, split_lines
from jobtop.sources.messages import MessageSource

_ARRAY_START = re.compile(rb"\s*\[\s*(\{|$)")


class EventFileSource(MessageSource, FileSource):
    """A file of protocol events, such as a recording: JSON Lines, or one JSON array."""

    def __init__(self, address: str, options: SourceOptions) -> None:
        super().__init__(address, options)
        self._recording_stages: dict[str, object] = {}
        """Of the last `recording` event of each source in the file."""

    @property
    def is_cut_recording(self) -> bool:
        """Whether what has been read is a recording without its end."""
        return any(stage in ("begin", "clock") for stage in self._recording_stages.values())

    async def read_events(self) -> Batches:
        """Read the events. The model warns of a cut recording, so its broken last line is not also rejected."""
        async with aclosing(read_in_thread(self.batches())) as batches:
            async for batch in batches:
                for item in batch.items:
                    if type(item) is dict and item.get("type") == "recording":
                        self._recording_stages[str(item.get("source"))] = item.get("stage")
                is_broken_end = len(batch.items) == 1 and isinstance(batch.items[0], Truncated)
                if not (is_broken_end and self.is_cut_recording):
                    yield batch

    def read_messages(self) -> Batches:
        return read_in_thread(self._read_with(_split_messages))

    def translate(self, blocks: Iterator[bytes]) -> Iterator[Batch]:
        return _parse_events(blocks)


def _split_messages(blocks: Iterator[bytes]) -> Iterator[Batch]:
    return _join_messages(split_lines(blocks))


def _join_messages(blocks: Iterator[Lines]) -> Iterator[Batch]:
    joiner = MessageJoiner()
    try:
        yield from map(joiner.feed, blocks)
    except GZIP_ERRORS as error:
        yield Batch([describe_gzip_error(error)], "line", joiner.line_count + 1)
    else:
        if (last := joiner.finish()).items:
            yield last


def _parse_events(blocks: Iterator[bytes]) -> Iterator[Batch]:
    """Parse blocks of JSON Lines, or of one JSON array, into batches that know their line numbers."""
    is_exhausted = False

    def blocks_noting_end() -> Iterator[bytes]:
        nonlocal is_exhausted
        yield from blocks
        is_exhausted = True

    for messages in _join_messages(_join_multiline_array(split_lines(blocks_noting_end()))):
        batch = parse_messages(messages)
        items = batch.items
        # Only a line with no line end comes after the last block.
        if is_exhausted and len(items) == 1 and isinstance(items[0], Unreadable):
            yield Batch([Truncated(items[0].cause)], "line", batch.positions)
        elif len(items) > 1 and messages.positions == [1]:
            yield Batch(items, "event", range(1, len(items) + 1))
        else:
            yield batch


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
