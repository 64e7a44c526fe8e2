"""The `jobtop` command."""

import gc
import os
import signal
import sys
from importlib import import_module
from typing import NoReturn

COMMANDS = ("export", "record", "run", "serve", "themes")


def main() -> NoReturn:
    # Imports make many objects and no garbage, and the model's records hold no cycles: collections find little.
    gc.set_threshold(100_000, 20, 100)

    import click

    from jobtop.cli.options import say
    from jobtop.config.toml import ConfigError

    # The dashboard takes sources as bare arguments, which a click group would mistake for commands.
    arguments = sys.argv[1:]
    word = arguments.pop(0) if arguments and arguments[0] in COMMANDS else None
    name = f"jobtop {word}" if word else "jobtop"
    command: click.Command = import_module(f"jobtop.cli.{word or 'dashboard'}").command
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
