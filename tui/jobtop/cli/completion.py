"""Answers a shell's script, which asks what may follow the text of a command line.

click's own scripts cannot offer both words and file names, and lose a word that has a colon, a comma or an equals sign.
So jobtop has its own, in `shell_scripts/`. Each passes the line up to the cursor in COMP_LINE, and reads these lines,
whose fields are separated by tabs:

    typed   TEXT         the word under the cursor, without its quotes; this line is the first
    word    WORD  HELP   a whole word that begins with that
    start   WORD  HELP   the same, but more may follow, so no space is added
    files   PREFIX       offer file names too, for what follows this prefix of the typed word
"""

import os
import shlex
from collections.abc import Iterator

import click
from click.shell_completion import CompletionItem, get_completion_class, split_arg_string

from jobtop.cli.command_loader import COMPLETION_VARIABLE, load_command

_CURSOR = "\0"
"""Marks the end of the line while it is split, so that there is a last word even after a space."""


def print_completions(instruction: str) -> None:
    """Print what may follow the text typed so far. `instruction` is the value of `COMPLETION_VARIABLE`."""
    for line in _answer(os.environ.get("COMP_LINE", "")) if instruction == "line" else _answer_click(instruction):
        click.echo(os.fsencode(line))


def _answer(line: str) -> Iterator[str]:
    *words, typed = split_arg_string(line + _CURSOR)
    typed = typed.removesuffix(_CURSOR)
    yield f"typed\t{typed}"
    for item in find_completions(words[1:], typed):
        if item.type == "file":
            yield f"files\t{typed.removesuffix(item.value)}"
            continue
        added = item.value[len(typed) :]
        # bash inserts it as it is.
        if not added or shlex.quote(added) == added:
            yield f"{'start' if item.may_continue else 'word'}\t{item.value}\t{item.help or ''}"


def _answer_click(instruction: str) -> Iterator[str]:
    """Answer one of click's scripts, which an earlier release printed and the user may have saved."""
    shell_class = get_completion_class(instruction.partition("_")[0])
    if shell_class is None:
        raise click.UsageError(f"{COMPLETION_VARIABLE} names no shell; see jobtop completion")
    shell = shell_class(click.Command("jobtop"), {}, "jobtop", COMPLETION_VARIABLE)
    items = find_completions(*shell.get_completion_args())
    words = [item for item in items if item.type != "file"]
    return map(shell.format_completion, words or items)


def find_completions(words: list[str], typed: str) -> list[CompletionItem]:
    """Return what the typed word may become, after the given words that follow `jobtop`."""
    name, command, arguments = load_command([os.path.expanduser(word) for word in words])  # noqa: PTH111
    with command.make_context(name, list(arguments), resilient_parsing=True) as context:
        context.meta["is_first_word"] = not words
        positional = [each for each in command.params if isinstance(each, click.Argument)]
        unfilled = [each for each in positional if each.nargs == -1 or context.params.get(each.name or "") is None]
        has_begun = any(context.params.get(each.name or "") for each in positional)
        if "--" not in arguments and (context.allow_interspersed_args or not has_begun):
            items = _complete_option(context, arguments[-1] if arguments else "", typed)
            if items is not None:
                return items
        return unfilled[0].shell_complete(context, typed) if unfilled else []


def _complete_option(context: click.Context, previous_word: str, typed: str) -> list[CompletionItem] | None:
    """Return the completions of an option's name or value, or None if the typed word is neither."""
    options = [each for each in context.command.params if isinstance(each, click.Option) and not each.is_flag]
    takes_value = {flag: option for option in options for flag in option.opts}
    if previous_word in takes_value:
        return takes_value[previous_word].shell_complete(context, typed)
    flag, equals, value = typed.partition("=")
    if equals and flag in takes_value:
        items = takes_value[flag].shell_complete(context, value)
        for item in items:
            if item.type != "file":
                item.value = f"{flag}={item.value}"
        return items
    return context.command.shell_complete(context, typed) if typed.startswith("-") else None
