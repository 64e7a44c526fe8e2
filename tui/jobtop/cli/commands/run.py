"""`jobtop run`: starts a command, and reports on it to a relay, to a file or as a profile."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import click

from jobtop.cli.output import logger, print_message, write_stderr
from jobtop.cli.parameters import FILE, NEW_FILE, ParsedType, env_option, log_file_option
from jobtop.protocol.events import MAX_ID_CHARS
from jobtop.report.append_reader import AppendedEventReader
from jobtop.report.events import json_safe_name
from jobtop.report.identity import identify
from jobtop.report.sink import Sink
from jobtop.runner.child import Child, exit_like_command
from jobtop.runner.event_file import EventFileSink, FileInUse
from jobtop.runner.launch import CannotStart, InheritedState
from jobtop.runner.monitor import CommandMonitor
from jobtop.sampling.procfs import list_pids

if TYPE_CHECKING:
    from jobtop.runner.profile import ProfileSink


def _parse_job_id(text: str) -> str:
    if not 0 < len(text.strip()) <= MAX_ID_CHARS:
        raise ValueError(f"expected 1 to {MAX_ID_CHARS} characters")
    return text.strip()


def _parse_relay_address(text: str) -> str:
    from jobtop.net.addresses import WebSocketAddress

    if text:
        WebSocketAddress(text)
    return text


class _RunCommand(click.Command):
    """Ignores a bad JOBTOP_* variable, with a warning. One that is left in a shell profile must not stop every job."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, list(args))
        except click.BadParameter as error:
            variable = error.param and error.param.envvar
            if not isinstance(variable, str) or os.environ.pop(variable, None) is None:
                raise
            # If the option was given as well, it was the bad one, and is refused again.
            rest = self.parse_args(ctx, args)
            print_message(f"ignoring {variable}: {error.message}")
            return rest


@click.command(cls=_RunCommand, context_settings={"allow_interspersed_args": False})
@env_option(
    "--job", type=ParsedType("id", _parse_job_id), help="The job to report under. [default: Slurm's, or HOST-PID]"
)
@click.option("--name", help="The job's name. [default: the command's]")
@env_option(
    "--to", "address", type=ParsedType("url", _parse_relay_address), help="A relay that was started with --ingest."
)
@click.option("-o", "--output", type=NEW_FILE, help="An event file.")
@click.option("--token-file", type=FILE, help="Holds the relay's token; or set JOBTOP_INGEST_TOKEN.")
@env_option("--ca-file", type=FILE, help="A private CA to trust for wss://.")
@log_file_option
@click.argument("words", nargs=-1, required=True, metavar="-- COMMAND...", type=click.UNPROCESSED)
@click.pass_obj
def command(
    inherited: InheritedState,
    job: str | None,
    name: str | None,
    address: str | None,
    output: Path | None,
    token_file: Path | None,
    ca_file: Path | None,
    words: Sequence[str],
) -> int:
    """Run a command as a job, and report its processes, phases and exchanges.

    With neither --to nor -o, print a short profile on standard error at the end.

    \b
    jobtop run -- make -j8
    jobtop run -o run.jsonl -- python train.py
    srun jobtop run --to ws://login1:8765 -- ./app
    """
    uplink = _open_uplink(address, token_file, ca_file) if address else None
    file = _open_event_file(output, job) if output else None
    sinks: list[Sink] = [sink for sink in (uplink, file) if sink]
    profile = None if sinks else _create_profile()
    with ExitStack() as cleanup:
        events_path, reader = _open_events_file(cleanup)
        earlier_pids = list_pids()
        try:
            child = Child(words, inherited.with_variable("JOBTOP_EVENTS", events_path))
        except CannotStart as error:
            if file:
                file.discard()
            print_message(error)
            return error.status
        # From here on the status is the command's, whatever goes wrong.
        try:
            # Never the arguments, which may hold secrets.
            name = json_safe_name(name or Path(words[0]).name)
            outcome = CommandMonitor(child, job, [profile] if profile else sinks, reader, earlier_pids).run(name)
            for warning in outcome.warnings:
                print_message(warning)
            if profile:
                print_message(profile.headline(name, outcome))
                write_stderr("".join(profile.tables()))
        except Exception as error:
            logger.exception("crashed")
            print_message(f"cannot report on the command: {error!r}")
        code = child.wait().code
    logger.info("ended with status %d", code)
    return exit_like_command(code)


def _open_events_file(cleanup: ExitStack) -> tuple[str, AppendedEventReader]:
    """Return the path for JOBTOP_EVENTS, and its reader."""
    try:
        folder = cleanup.enter_context(TemporaryDirectory(prefix="jobtop-", ignore_cleanup_errors=True))
        path = str(Path(folder, "events.jsonl"))
        return path, AppendedEventReader(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
    except OSError as error:
        print_message(f"the command's own events will be lost; set TMPDIR to a writable folder: {error.strerror}")
        return os.devnull, AppendedEventReader(os.open(os.devnull, os.O_RDWR))


def _create_profile() -> "ProfileSink":
    from jobtop.runner.profile import ProfileSink

    return ProfileSink()


def _open_uplink(address: str, token_file: Path | None, ca_file: Path | None) -> Sink | None:
    from jobtop.report.uplink import Uplink

    try:
        return Uplink(address, token_file, ca_file)
    except ValueError as error:
        print_message(f"not reporting to the relay: {error}")
        return None


def _open_event_file(path: Path, job: str | None) -> EventFileSink | None:
    identity = identify(os.environ, 0, job)
    try:
        return EventFileSink(path, is_shared=identity.rank is not None)
    except FileInUse as error:
        print_message(f"{error}, so this run is not saved there")
        return None
    except OSError as error:
        raise click.UsageError(f"cannot write {path}: {error.strerror}") from None
