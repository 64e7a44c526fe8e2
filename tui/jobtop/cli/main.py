"""The `jobtop` command."""

import gc
import os
import signal
import sys
from importlib import import_module
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    import click

COMMANDS = ("completion", "config", "export", "record", "run", "schema", "serve", "themes")
COMPLETION_VARIABLE = "_JOBTOP_COMPLETE"


def choose_command(words: list[str]) -> "tuple[str, click.Command, list[str]]":
    """Return its name, itself and its arguments. A click group would mistake the dashboard's sources for commands."""
    if words and words[0] in COMMANDS:
        return f"jobtop {words[0]}", import_module(f"jobtop.cli.{words[0]}").command, words[1:]
    return "jobtop", import_module("jobtop.cli.dashboard").command, words


def main() -> NoReturn:
    # Imports make many objects and no garbage, and the model's records hold no cycles: collections find little.
    gc.set_threshold(100_000, 20, 100)

    import click

    from jobtop.cli.messages import log, say
    from jobtop.config.toml import ConfigError

    name, command, arguments = choose_command(sys.argv[1:])
    try:
        if request := os.environ.get(COMPLETION_VARIABLE):
            import_module("jobtop.cli.completion").complete(request)
            raise click.exceptions.Exit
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
    except Exception:
        log.exception("crashed")
        raise
    log.info("ended with status %d", status)
    sys.exit(status)
