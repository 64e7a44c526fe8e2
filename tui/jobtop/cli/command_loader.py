"""The names of the commands, and the loading of one. A command's module is imported only when it is named."""

import os
from importlib import import_module
from itertools import pairwise
from pathlib import Path

import click

_FIRST_COMMANDS = ("completion", "config", "export", "record", "run", "schema", "serve", "themes")
_LATER_COMMANDS = ("map", "wait", "why")
"""Added since the first release, when a config could already give a source such a name. That source keeps it."""
COMMANDS = (*_FIRST_COMMANDS, *_LATER_COMMANDS)
"""Each is a module of `jobtop.cli.commands`. Any other first word is an argument of the dashboard."""
COMPLETION_VARIABLE = "_JOBTOP_COMPLETE"
"""Set by the shell's completion script, to ask for completions in place of running a command."""


def load_command(words: list[str]) -> tuple[str, click.Command, list[str]]:
    """Return the command that a command line names: its name for messages, the command, and its arguments.

    A click group would mistake the dashboard's sources for commands.
    """
    if words and words[0] in COMMANDS and not (words[0] in _LATER_COMMANDS and _is_source_name(words)):
        return f"jobtop {words[0]}", import_module(f"jobtop.cli.commands.{words[0]}").command, words[1:]
    return "jobtop", import_module("jobtop.cli.commands.dashboard").command, words


def _is_source_name(words: list[str]) -> bool:
    """Whether the first word names a source in the config that this command line would use."""
    from jobtop.config.settings import load_config
    from jobtop.config.toml import ConfigError

    parts = [part for word in words for part in (word.split("=", 1) if word.startswith("--config=") else [word])]
    given = [value for flag, value in pairwise(parts) if flag == "--config"]
    path = given[-1] if given else os.environ.get("JOBTOP_CONFIG")
    # A pipe can be read only once, and the command will need it.
    if path and not os.path.isfile(path):  # noqa: PTH113 (Path's may raise)
        return False
    try:
        return words[0] in load_config(Path(path) if path else None).sources
    except ConfigError:
        # The command reads the config too, and reports this.
        return False
