"""`jobtop completion`: prints a shell's completion script, and answers that script's queries."""

import click
from click.shell_completion import ShellComplete, get_completion_class

from jobtop.cli.command_loader import COMPLETION_VARIABLE, load_command

_SHELLS = ("bash", "zsh", "fish")


def _completer(shell: str, completed_command: click.Command, name: str) -> ShellComplete:
    completer_class = get_completion_class(shell)
    if completer_class is None:
        raise click.UsageError(f"{COMPLETION_VARIABLE} names no shell; see jobtop completion")
    return completer_class(completed_command, {}, name, COMPLETION_VARIABLE)


@click.command()
@click.argument("shell", type=click.Choice(_SHELLS, case_sensitive=False))
def command(shell: str) -> None:
    """Print a script that completes commands, options, sources, views and columns on Tab.

    \b
    eval "$(jobtop completion bash)"      in ~/.bashrc
    eval "$(jobtop completion zsh)"       in ~/.zshrc, after compinit
    jobtop completion fish > ~/.config/fish/completions/jobtop.fish
    """
    click.echo(_completer(shell, command, "jobtop").source())


def print_completions(instruction: str) -> None:
    """Print what may follow the words typed so far. `instruction` is the variable's value, such as `bash_complete`."""
    shell = instruction.partition("_")[0]
    words, typed = _completer(shell, command, "jobtop").get_completion_args()
    name, completed_command, arguments = load_command(words)
    completer = _completer(shell, completed_command, name)
    click.echo("\n".join(map(completer.format_completion, completer.get_completions(arguments, typed))))
