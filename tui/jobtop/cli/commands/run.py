"""The options of `jobtop run`. `cli.main` has a child process check them, and gives the result to `runner.run`."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

import click

from jobtop.cli.output import print_message
from jobtop.cli.parameters import FILE, NEW_FILE, ParsedType, env_option, log_file_option
from jobtop.protocol.events import MAX_ID_CHARS
from jobtop.runner.run import RunOptions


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

    With neither --to nor -o, print a short profile on standard error at the end.

    \b
    jobtop run -- make -j8
    jobtop run -o run.jsonl -- python train.py
    srun jobtop run --to ws://login1:8765 -- ./app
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
