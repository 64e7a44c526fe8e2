"""The options of `jobtop run`. `cli.main` has a child process check them, and gives the result to `runner.run`."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from jobtop.cli.help import Command
from jobtop.cli.output import print_message
from jobtop.cli.parameters import (
    FILE,
    JOB_ID,
    NEW_FILE,
    ParsedType,
    ca_file_option,
    env_option,
    log_file_option,
    option,
)
from jobtop.runner.run import RunOptions

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem


def _parse_relay_address(text: str) -> str:
    from jobtop.net.addresses import WebSocketAddress

    if text:
        WebSocketAddress(text)
    return text


def _complete_word(context: click.Context, argument: click.Parameter, typed: str) -> "list[CompletionItem]":
    return FILE.shell_complete(context, argument, typed)


class _RunCommand(Command):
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
    "--job",
    type=JOB_ID,
    default_text="Slurm's, or HOST-PID",
    help="Report under this job's id.",
)
@option("--name", default_text="the command's", help="Give the job this name.")
@env_option(
    "--to",
    "address",
    type=ParsedType("url", _parse_relay_address),
    help="Report to this relay, which was started with --ingest.",
)
@option("-o", "--output", type=NEW_FILE, help="Record the events to this file. A name that ends in .gz is gzipped.")
@option(
    "--token-file",
    type=FILE,
    heading="Connecting",
    help="Read the relay's token from this file. Or set JOBTOP_INGEST_TOKEN or JOBTOP_INGEST_TOKEN_FILE.",
)
@ca_file_option
@log_file_option
@click.argument(
    "words", nargs=-1, required=True, metavar="-- COMMAND...", type=click.UNPROCESSED, shell_complete=_complete_word
)
@click.pass_obj
def command(
    accepted: list[RunOptions],
    job: str | None,
    name: str | None,
    address: str | None,
    output: Path | None,
    token_file: Path | None,
    ca_file: Path | None,
    words: Sequence[str],
) -> None:
    """Run a command as a job, and report its processes, phases and exchanges.

    \b
    Examples:
      # Where do this build's time and memory go?
      jobtop run -- make -j8
      # Keep a run, to open with jobtop run.jsonl or to compare with the next
      jobtop run -o run.jsonl -- python train.py
      # Watch every rank as it runs, through jobtop serve --ingest
      srun jobtop run --to ws://login1:8765 -- ./app

    With neither --to nor -o, it prints a short profile on standard error at the end. The exit status is the command's.
    """
    log_file = click.get_current_context().meta.get("log_file")
    options = RunOptions(
        words=tuple(words),
        job=job,
        # Never the arguments, which may hold secrets.
        name=name or Path(words[0]).name,
        relay=_find_relay(address, token_file, ca_file) if address else None,
        output=None if output is None else str(output),
        events_path=_create_events_file(),
        log_file=log_file and str(log_file),
    )
    accepted.append(options)


def _create_events_file() -> str | None:
    try:
        path = Path(tempfile.mkdtemp(prefix="jobtop-"), "events.jsonl")
        path.touch(0o600)
    except OSError as error:
        print_message(f"the command's own events will be lost; set TMPDIR to a writable folder: {error.strerror}")
        return None
    return str(path)


def _find_relay(address: str, token_file: Path | None, ca_file: Path | None) -> tuple[object, ...] | None:
    from jobtop.report.find_relay import find_relay

    try:
        return tuple(find_relay(address, token_file, ca_file))
    except ValueError as error:
        print_message(f"not reporting to the relay: {error}")
        return None
