"""The names of the file sources, until their users import them from the modules that define them."""

from jobtop.protocol.framing import BOM
from jobtop.sources.file_formats import open_file
from jobtop.sources.files.base import STANDARD_INPUT, FileSource
from jobtop.sources.files.blocks import (
    GZIP_ERRORS,
    describe_gzip_error,
    gunzip_if_needed,
    parse_object,
    read_blocks,
    read_head,
)
from jobtop.sources.files.events import EventFileSource
from jobtop.sources.files.lines import Lines, split_lines

__all__ = [
    "BOM",
    "GZIP_ERRORS",
    "STANDARD_INPUT",
    "EventFileSource",
    "FileSource",
    "Lines",
    "describe_gzip_error",
    "gunzip_if_needed",
    "open_file",
    "parse_object",
    "read_blocks",
    "read_head",
    "split_lines",
]
