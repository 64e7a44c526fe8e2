"""One `jobtop run`, from its checked options to its exit.

It may run once for each rank of a job, so this package loads only small parts of the standard library until it needs
more. Its events are plain dicts, and its options are parsed in another process. A test holds it to that.
"""

import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from jobtop.report.append_reader import AppendedEventReader
from jobtop.report.events import json_safe_name
from jobtop.report.identity import identify
from jobtop.report.relay_target import RelayTarget
from jobtop.report.sink import Sink
from jobtop.runner.child import Child, exit_like_command
from jobtop.runner.deferred_profile import DeferredProfileSink
from jobtop.runner.event_file import EventFileSink, FileInUse
from jobtop.runner.launch import CannotStart, InheritedState
from jobtop.runner.monitor import CommandMonitor
from jobtop.sampling.procfs import list_pids
from jobtop.text.sanitize import sanitize

if TYPE_CHECKING:
    from logging import Logger

_USAGE_ERROR = 2


class RunOptions(NamedTuple):
    """What the command line asks for, as plain data."""

    words: Sequence[str]
    job: str | None
    name: str
    relay: tuple[Any, ...] | None
    """The fields of a `RelayTarget`."""
    output: str | None
    events_path: str | None
    """For JOBTOP_EVENTS, in a new folder that the run removes. None if there can be none."""
    log_file: str | None


class Run:
    """Starts the command, reports on it, and ends as it did."""

    def __init__(self, options: RunOptions, inherited: InheritedState, logger: "Logger | None") -> None:
        self._options = options
        self._inherited = inherited
        self._logger = logger

    def run(self) -> int:
        """Return an exit status only if the command could not be started."""
        options = self._options
        with ExitStack() as cleanup:
            if options.events_path:
                cleanup.callback(_remove_with_folder, options.events_path)
            try:
                file = self._open_event_file(options.output) if options.output else None
            except OSError as error:
                self._print(f"cannot write {options.output}: {error.strerror} (see jobtop run --help)")
                return _USAGE_ERROR
            sinks = [sink for sink in (self._open_uplink(), file) if sink]
            events_path = options.events_path or os.devnull
            reader, earlier_pids = AppendedEventReader(os.open(events_path, os.O_RDWR)), list_pids()
            try:
                child = Child(options.words, self._inherited.with_variable("JOBTOP_EVENTS", events_path))
            except CannotStart as error:
                if file:
                    file.discard()
                self._print(error)
                return error.status
            # From here on the status is the command's, whatever goes wrong.
            try:
                self._monitor(child, sinks, reader, earlier_pids)
            except Exception as error:
                if self._logger:
                    self._logger.exception("crashed")
                self._print(f"cannot report on the command: {error!r}")
            code = child.wait().code
        if self._logger:
            self._logger.info("ended with status %d", code)
        return exit_like_command(code)

    def _monitor(self, child: Child, sinks: list[Sink], reader: AppendedEventReader, earlier: dict[int, int]) -> None:
        deferred, name = DeferredProfileSink(), json_safe_name(self._options.name)
        outcome = CommandMonitor(child, self._options.job, sinks or [deferred], reader, earlier).run(name)
        for warning in outcome.warnings:
            self._print(warning)
        if not sinks:
            profile = deferred.profile()
            self._print(profile.headline(name, outcome))
            _write_stderr("".join(profile.tables()))

    def _open_uplink(self) -> Sink | None:
        if self._options.relay is None:
            return None
        from jobtop.report.uplink import Uplink

        return Uplink(RelayTarget(*self._options.relay))

    def _open_event_file(self, path: str) -> EventFileSink | None:
        identity = identify(os.environ, 0, self._options.job)
        try:
            return EventFileSink(path, is_shared=identity.rank is not None)
        except FileInUse as error:
            self._print(f"{error}, so this run is not saved there")
            return None

    def _print(self, message: object) -> None:
        if self._logger:
            self._logger.info("%s", message)
        _write_stderr(f"jobtop: {sanitize(str(message))}\n")


def _write_stderr(text: str) -> None:
    with suppress(OSError):
        print(text, end="", file=sys.stderr, flush=True)


def _remove_with_folder(path: str) -> None:
    folder = path.rpartition("/")[0]
    try:
        os.unlink(path)
        os.rmdir(folder)
    except OSError:
        # The command has put files of its own there, or has removed ours.
        with suppress(ImportError, MemoryError):
            import shutil

            shutil.rmtree(folder, ignore_errors=True)
