"""`jobtop completion`: prints a shell's completion script, which `cli.completion` answers."""

from importlib.resources import files

import click

from jobtop.cli.help import Command


@click.command(cls=Command)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
def command(shell: str) -> None:
    """Print a script that makes the Tab key complete jobtop's command lines.

    \b
    Examples:
      # In ~/.bashrc
      eval "$(jobtop completion bash)"
      # In ~/.zshrc, after compinit
      eval "$(jobtop completion zsh)"
      # Once, for fish
      jobtop completion fish > ~/.config/fish/completions/jobtop.fish

    It completes commands, options, sources, files, views, columns, filters, themes and maps. It never contacts a
    cluster.
    """
    click.echo(files("jobtop.cli").joinpath(f"shell_scripts/jobtop.{shell}").read_text("utf-8"), nl=False)
