"""The `jobtop` command."""

import os
import signal
import sys
from typing import NoReturn

import click

from jobtop.cli.dashboard import dashboard, themes
from jobtop.cli.export import export
from jobtop.cli.options import say
from jobtop.cli.serve import serve
from jobtop.config.toml import ConfigError

COMMANDS = {"export": export, "serve": serve, "themes": themes}


def main() -> NoReturn:
    # The dashboard takes sources as bare arguments, which a click group would mistake for commands.
    arguments, command, name = sys.argv[1:], dashboard, "jobtop"
    if arguments and arguments[0] in COMMANDS:
        name = f"jobtop {arguments[0]}"
        command = COMMANDS[arguments.pop(0)]
    try:
        with command.make_context(name, arguments, help_option_names=["-h", "--help"]) as context:
            status = command.invoke(context) or 0
        sys.stdout.flush()
    except click.exceptions.Exit as end:
        status = end.exit_code
    except click.UsageError as error:
        say(f"{' '.join(error.format_message().split())} (see {name} --help)")
        status = 2
    except click.ClickException as error:
        say(error.format_message())
        status = 1
    except ConfigError as error:
        say(error)
        status = 2
    except KeyboardInterrupt:
        status = 128 + signal.SIGINT
    except BrokenPipeError:
        # The reader has what it wanted. Python would try to flush once more at exit, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 0
    sys.exit(status)
