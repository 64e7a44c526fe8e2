"""The options for recording, and the recorder that they describe."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from msgspec import Struct

from jobtop.cli.context import check_source
from jobtop.cli.parameters import NEW_FILE, F, ParsedType, option, option_group
from jobtop.session import Session
from jobtop.text.units import parse_size

if TYPE_CHECKING:
    from jobtop.recording.recorder import Recorder
    from jobtop.recording.rotation import RotatingFile

_PARTS_IN_TOTAL = 10
_SMALLEST_BYTES = 1024


def _parse_disk_size(text: str) -> int:
    try:
        return int(parse_size(text))
    except ValueError as error:
        raise ValueError(f"it counts bytes on disk, not time: {error}") from None


def recording_options(*flags: str, is_required: bool = False) -> Callable[[F], F]:
    """Return the options that make a `RecordingOptions`. `flags` spell the one that names the file."""
    return option_group(
        option(
            *flags,
            "record_file",
            type=NEW_FILE,
            required=is_required,
            heading="Recording",
            help="Record the events to this file. A name that ends in .gz is gzipped.",
        ),
        option(
            "--rotate",
            "part_bytes",
            type=ParsedType("size", _parse_disk_size),
            heading="Recording",
            help="Start a new part at this size, such as 100M.",
        ),
        option(
            "--max-total",
            "total_bytes",
            type=ParsedType("size", _parse_disk_size),
            heading="Recording",
            default_text="ten parts",
            help="Delete the oldest parts, to keep to this size.",
        ),
        option(
            "--force",
            is_flag=True,
            heading="Recording",
            help="Replace an earlier recording of that name, with its parts.",
        ),
    )


def refuse_to_overwrite_source(path: Path | None, session: Session) -> None:
    """Raise a usage error if the path is a file that the session reads."""
    if path is None or not os.path.isfile(path):  # noqa: PTH113 (Path's may raise)
        return
    for file in [file for reader in session.readers for file in reader.source.files]:
        with suppress(OSError):
            if path.samefile(file):
                raise click.UsageError(f"{path} is a source; write to another file")


def _check_replaceable(earlier: list[Path], session: Session) -> None:
    """Refuse to replace an earlier recording's files if a source is one of them, or is a file that is not there."""
    for path in earlier:
        refuse_to_overwrite_source(path, session)
    for reader in session.readers:
        if earlier and not reader.source.is_live:
            check_source(reader.source)


class RecordingOptions(Struct, frozen=True):
    """The values of `recording_options`."""

    record_file: Path | None
    part_bytes: int | None
    total_bytes: int | None
    force: bool

    @classmethod
    def pop_from(cls, options: dict[str, Any]) -> "RecordingOptions":
        """Remove the recording options from a command's keyword arguments, check them, and return them."""
        recording = cls(**{name: options.pop(name) for name in cls.__struct_fields__})
        sizes = [size for size in (recording.part_bytes, recording.total_bytes) if size is not None]
        if recording.record_file is None and (sizes or recording.force):
            raise click.UsageError("--rotate, --max-total and --force need --record FILE")
        if sizes != sorted(sizes) or any(size < _SMALLEST_BYTES for size in sizes):
            raise click.UsageError("--rotate must be at least 1K, and --max-total at least that; try --max-total 1G")
        return recording

    def create_recorder(
        self, session: Session, *, is_private: bool = False, may_continue: bool = False
    ) -> "Recorder | None":
        """Create the file and return its recorder, which the caller runs; or None if no file was named.

        With `is_private`, only its owner can read it, whatever the sources are. With `may_continue`, an earlier
        recording of that name gains parts, unless `--force` replaces it.
        """
        if self.record_file is None:
            return None

        from jobtop.recording.recorder import Recorder

        return Recorder(session, self.open_files(session, is_private=is_private, may_continue=may_continue))

    def open_files(self, session: Session, *, is_private: bool = False, may_continue: bool = False) -> "RotatingFile":
        """Create and lock the file, which replaces nothing until its first write."""
        from jobtop.recording.permissions import has_private_source
        from jobtop.recording.rotation import RotatingFile, Rotation

        assert self.record_file is not None
        path = Path("/dev/stdout") if str(self.record_file) == "-" else self.record_file
        refuse_to_overwrite_source(path, session)
        part_bytes = self.part_bytes or (self.total_bytes or 0) // _PARTS_IN_TOTAL
        rotation = Rotation(part_bytes, self.total_bytes or part_bytes * _PARTS_IN_TOTAL) if part_bytes else None
        try:
            files = RotatingFile(
                path, rotation, self.force, lambda: is_private or has_private_source(session), may_continue=may_continue
            )
        except FileExistsError as error:
            raise click.ClickException(f"{error.filename} exists; choose another name, or give --force") from None
        except OSError as error:
            raise click.ClickException(f"cannot record to {path}: {error.strerror}") from None
        try:
            _check_replaceable(files.replaced, session)
        except click.ClickException:
            files.close()
            raise
        return files
