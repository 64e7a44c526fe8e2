"""`jobtop themes`: lists the themes, and reports broken theme files."""

import sys

import click

from jobtop.cli.help import Command
from jobtop.cli.output import print_message
from jobtop.config.settings import config_folder
from jobtop.ui.theme.loader import load_all_themes


@click.command(cls=Command)
def command() -> int:
    """List the themes, and report any theme file that is broken.

    \b
    Examples:
      jobtop themes              # Which themes are there?
      jobtop demo --theme light  # What does this one look like?

    Add your own as themes/NAME.toml in the config folder.
    """
    loaded, errors = load_all_themes()
    for theme in loaded:
        click.echo(theme.name)
    for error in errors:
        print_message(error)
    if sys.stdout.isatty():
        print_message(f"add your own in {config_folder() / 'themes'}")
    return 1 if errors else 0
