"""`jobtop themes`."""

import os
import sys

import click
from textual.theme import Theme

from jobtop.cli.output import print_message
from jobtop.config.settings import Config, config_folder
from jobtop.config.toml import ConfigError
from jobtop.ui.theme.loader import UnknownTheme, default_theme_name, load_all_themes, load_theme


def resolve_theme(given_name: str | None, config: Config) -> Theme:
    try:
        return load_theme(given_name or config.theme or default_theme_name(os.environ))
    except UnknownTheme as error:
        raise (click.UsageError(str(error)) if given_name else ConfigError(config.path, "theme", error)) from None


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
