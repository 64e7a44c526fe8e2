"""`jobtop run`."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import click

from jobtop.cli.messages import say
from jobtop.cli.options import FILE, NEW_FILE, Parsed, log_option, setting
from jobtop.model.events import MAX_ID_CHARS
from jobtop.report.identity import identify
from jobtop.report.tracks import plain_text
from jobtop.runner.child import CannotStart, leave_as
from jobtop.runner.monitor import Monitor
from jobtop.runner.sinks import EventFile, Sink

if TYPE_CHECKING:
    from jobtop.runner.profile import Profile


def _job_id(text: str) -> str:
    if not 0 < len(text.strip()) <= MAX_ID_CHARS:
        raise ValueError(f"expected 1 to {MAX_ID_CHARS} characters")
    return text.strip()


@click.command(context_settings={"allow_interspersed_args": False})
@setting("--job", type=Parsed("id", _job_id), help="The job to report under. [default: Slurm's, or HOST-PID]")
@click.option("--name", help="The job's name. [default: the command's]")
@setting("--to", "address", metavar="URL", help="A relay that was started with --ingest.")
@click.option("-o", "--output", type=NEW_FILE, help="An event file.")
@click.option("--token-file", type=FILE, help="Holds the relay's token; or set JOBTOP_INGEST_TOKEN.")
@setting("--ca-file", type=FILE, help="A private CA to trust for wss://.")
@log_option
@click.argument("words", nargs=-1, required=True, metavar="-- COMMAND...", type=click.UNPROCESSED)
def command(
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
    sinks = [_uplink(address, token_file, ca_file)] if address else []
    sinks += [_event_file(output, job)] if output else []
    profile = None if sinks else _profile()
    # Never the arguments, which may hold secrets.
    name = plain_text(name or Path(words[0]).name)
    try:
        with TemporaryDirectory(prefix="jobtop-", ignore_cleanup_errors=True) as folder:
            outcome = Monitor(words, job, [profile] if profile else sinks, Path(folder, "events.jsonl")).run(name)
    except CannotStart as error:
        say(error)
        return error.status
    # The exit status is the command's, even where nobody reads standard error any more.
    with suppress(OSError):
        for complaint in outcome.complaints:
            say(complaint)
        if profile:
            say(profile.headline(name, outcome))
            click.echo("".join(profile.tables()), err=True, nl=False)
    return leave_as(outcome.ending.code)


def _profile() -> "Profile":
    from jobtop.runner.profile import Profile

    return Profile()


def _uplink(address: str, token_file: Path | None, ca_file: Path | None) -> Sink:
    from jobtop.report.uplink import Uplink

    try:
        return Uplink(address, token_file, ca_file)
    except ValueError as error:
        raise click.UsageError(f"--to: {error}") from None


def _event_file(path: Path, job: str | None) -> Sink:
    identity = identify(os.environ, 0, job)
    try:
        return EventFile(path, is_shared=identity.rank is not None)
    except OSError as error:
        raise click.UsageError(f"cannot write {path}: {error.strerror}") from None
