"""Reads a file of protocol events, or of messages for a map."""

import re
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from io import BufferedReader
from itertools import chain
from typing import Any, NamedTuple

from jobtop.errors import SourceError
from jobtop.protocol.framing import MAX_FRAME_BYTES, Batch, RawEvent, Unreadable, parse_line
from jobtop.sources.base import Batches, Source, SourceOptions
from jobtop.sources.files.base import FileSource, read_in_thread
from jobtop.sources.files.blocks import GZIP_ERRORS, TOO_LONG, Truncated, describe_gzip_error
from jobtop.sources.files.json_lines import MessageJoiner, parse_messages
from jobtop.sources.files.lines import Lines, split_lines
from jobtop.sources.files.resumable import FileOffset, ResumableReader
from jobtop.sources.messages import MessageSource

_ARRAY_START = re.compile(rb"\s*\[\s*(\{|$)")


class Marker(NamedTuple):
    """The last `recording` event of one source in a file."""

    stage: object
    at: object


Markers = Mapping[str | None, Marker]
"""By the `source` field."""


class ReadPosition(NamedTuple):
    """How far a source has read its files, between two batches. A later read can go on from there."""

    offset: FileOffset = FileOffset()
    line_count: int = 0
    markers: Markers = {}  # noqa: RUF012 (a default, which nothing changes)
    file_index: int = 0
    joiner_state: tuple[Any, ...] = ()
    """What a source of several files needs to join the present one to the last."""


class ResumableSource(Source):
    """A source of events in files, which can begin where an earlier read left off."""

    start = ReadPosition()
    position: ReadPosition | None = None
    """After the last batch, or None if a read cannot begin there."""

    @abstractmethod
    def batches(self) -> Iterator[Batch]:
        """Read from `start` to the end. Unlike `read`, this blocks."""


class EventFileSource(MessageSource, FileSource, ResumableSource):
    """A file of protocol events, such as a recording: JSON Lines, or one JSON array."""

    def __init__(self, address: str, options: SourceOptions) -> None:
        super().__init__(address, options)
        self.markers: Markers = {}
        self._reader: ResumableReader | None = None

    @property
    def is_cut_recording(self) -> bool:
        """Whether what has been read is a recording without its end."""
        return any(marker.stage in ("begin", "clock") for marker in self.markers.values())

    def read_events(self) -> Batches:
        return read_in_thread(self.batches())

    def batches(self) -> Iterator[Batch]:
        """Read the events. The model warns of a cut recording, so its broken last line is not also rejected."""
        self.markers, self.position, self._reader = self.start.markers, None, None
        line_count = self.start.line_count
        for batch in super().batches():
            self._note_markers(batch)
            is_broken_end = len(batch.items) == 1 and isinstance(batch.items[0], Truncated)
            if is_broken_end and self.is_cut_recording:
                return
            if batch.items:
                line_count = batch.each_position()[-1] if batch.unit == "line" else 1
                self._note_position(line_count)
            yield batch
        self._note_position(line_count)

    def read_messages(self) -> Batches:
        return read_in_thread(self._read_with(_split_messages))

    def translate(self, blocks: Iterator[bytes]) -> Iterator[Batch]:
        return _parse_events(blocks, self.start.line_count)

    def _blocks_of(self, file: BufferedReader) -> Iterator[bytes]:
        if not self.is_finite:
            return super()._blocks_of(file)
        self._reader = ResumableReader(file, self.start.offset)
        return iter(self._reader)

    def _note_position(self, line_count: int) -> None:
        offset = self._reader.offset if self._reader else None
        self.position = None if offset is None else ReadPosition(offset, line_count, self.markers)

    def _note_markers(self, batch: Batch) -> None:
        for item in batch.items:
            if type(item) is dict and item.get("type") == "recording":
                self.markers = {**self.markers, source_field_of(item): Marker(item.get("stage"), item.get("at"))}


def source_field_of(event: RawEvent) -> str | None:
    """Return the `source` field of an event that is not validated yet, as text."""
    return None if (field := event.get("source")) is None else str(field)


def _split_messages(blocks: Iterator[bytes]) -> Iterator[Batch]:
    return _join_messages(split_lines(blocks))


def _join_messages(blocks: Iterator[Lines], line_count: int = 0) -> Iterator[Batch]:
    joiner = MessageJoiner(line_count)
    try:
        yield from map(joiner.feed, blocks)
    except GZIP_ERRORS as error:
        yield Batch([describe_gzip_error(error)], "line", joiner.line_count + 1)
    else:
        if (last := joiner.finish()).items:
            yield last


def _parse_events(blocks: Iterator[bytes], line_count: int) -> Iterator[Batch]:
    """Parse blocks of JSON Lines, or of one JSON array, into batches that know their line numbers."""
    is_exhausted = False

    def blocks_noting_end() -> Iterator[bytes]:
        nonlocal is_exhausted
        yield from blocks
        is_exhausted = True

    for messages in _join_messages(_join_multiline_array(split_lines(blocks_noting_end())), line_count):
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
