"""`jobtop themes`: lists the themes, and reports broken theme files."""

import sys

import click

from jobtop.cli.output import print_message
from jobtop.config.settings import config_folder
from jobtop.ui.theme.loader import load_all_themes


@click.command()
def command() -> int:
    """List the themes. Add your own as NAME.toml in the config folder's themes/.

    \b
    jobtop themes
    jobtop demo --theme light
    """
    loaded, errors = load_all_themes()
    for theme in loaded:
        click.echo(theme.name)
    for error in errors:
        print_message(error)
    if sys.stdout.isatty():
        print_message(f"add your own in {config_folder() / 'themes'}")
    return 1 if errors else 0
