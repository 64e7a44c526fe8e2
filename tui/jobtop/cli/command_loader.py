"""The names of the commands, and the loading of one. A command's module is imported only when it is named."""

from importlib import import_module

import click

COMMANDS = ("completion", "config", "export", "record", "run", "schema", "serve", "themes")
"""Each is a module of `jobtop.cli.commands`. Any other first word is an argument of the dashboard."""
COMPLETION_VARIABLE = "_JOBTOP_COMPLETE"
"""Set by the shell's completion script, to ask for completions in place of running a command."""


def load_command(words: list[str]) -> tuple[str, click.Command, list[str]]:
    """Return the command that a command line names: its name for messages, the command, and its arguments.

    A click group would mistake the dashboard's sources for commands.
    """
    if words and words[0] in COMMANDS:
        return f"jobtop {words[0]}", import_module(f"jobtop.cli.commands.{words[0]}").command, words[1:]
    return "jobtop", import_module("jobtop.cli.commands.dashboard").command, words
