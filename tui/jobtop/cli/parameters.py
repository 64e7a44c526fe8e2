"""What the commands' options are made of, and the options that `jobtop run` shares with the others.

It is apart from `options` so that `jobtop run`, which starts with every task of a job, imports no view or config.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from jobtop.cli.help import Option
from jobtop.protocol.events import MAX_ID_CHARS

F = TypeVar("F", bound=Callable[..., Any])
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, readable=False, path_type=Path)


class ParsedType(click.ParamType[Any]):
    """A value type whose text is parsed by one of our own functions, which may raise ValueError."""

    def __init__(self, name: str, parse: Callable[[str], object]) -> None:
        self.name = name
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> object:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except ValueError as error:
            self.fail(str(error), param, ctx)


def _parse_job_id(text: str) -> str:
    if not 0 < len(text.strip()) <= MAX_ID_CHARS:
        raise ValueError(f"expected 1 to {MAX_ID_CHARS} characters")
    return text.strip()


JOB_ID = ParsedType("id", _parse_job_id)


def option(*names: str, **details: Any) -> Callable[[F], F]:
    """Like `click.option`, and also takes the arguments of `help.Option`."""
    return click.option(*names, cls=Option, **details)


def env_option(flag: str, *names: str, **details: Any) -> Callable[[F], F]:
    """Return an option that a variable can also set: `--log-file` has JOBTOP_LOG_FILE."""
    return option(flag, *names, envvar="JOBTOP_" + flag[2:].upper().replace("-", "_"), **details)


def option_group(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    """Return one decorator that adds several options. The help lists them in this order."""

    def decorate(command: F) -> F:
        for add_option in reversed(options):
            command = add_option(command)
        return command

    return decorate


def _start_log_file(context: click.Context, _option: click.Parameter, path: Path | None) -> None:
    if path is not None and not context.resilient_parsing:
        from jobtop.cli.logfile import start_log_file

        try:
            start_log_file(path, context.info_name)
        except OSError as error:
            raise click.BadParameter(f"cannot write {path}: {error.strerror}") from None
        context.meta["log_file"] = path


log_file_option = env_option(
    "--log-file",
    type=NEW_FILE,
    callback=_start_log_file,
    expose_value=False,
    is_eager=True,
    heading="General",
    help="Add jobtop's own diagnostics to this file.",
)
ca_file_option = env_option(
    "--ca-file", type=FILE, heading="Connecting", help="Trust this private CA, in place of the system's."
)
