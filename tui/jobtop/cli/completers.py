"""What the Tab key offers for the values of arguments. None of it opens a source."""

from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from jobtop.cli.command_loader import COMMANDS
from jobtop.config.settings import load_config
from jobtop.config.toml import ConfigError
from jobtop.model.fleet import Fleet
from jobtop.sources.entry_points import source_kinds
from jobtop.sources.registry import split_name
from jobtop.views.vocabulary import ViewVocabulary

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

_ADDRESS_STARTS = {
    "demo": ["demo"],
    "exec": ["exec:"],
    "k8s": ["k8s"],
    "local": ["local"],
    "slurm": ["slurm", "slurm:all"],
    "ssh": ["ssh://"],
    "ws": ["ws://"],
    "wss": ["wss://"],
}
"""By kind of source, how its addresses begin."""


def matching_words(typed: str, words: Iterable[str], *, may_continue: bool = False) -> "list[CompletionItem]":
    """Return the words that begin with the typed text. With `may_continue`, the shell adds no space after one."""
    from click.shell_completion import CompletionItem

    return [
        CompletionItem(word, may_continue=may_continue or word.endswith((":", "/")))
        for word in dict.fromkeys(words)
        if word.startswith(typed)
    ]


def _file_names(typed: str) -> "CompletionItem":
    """Return the item that has the shell offer file names for `typed`, which is the end of the word."""
    from click.shell_completion import CompletionItem

    return CompletionItem(typed, type="file")


def complete_source(context: click.Context, _argument: click.Parameter, typed: str) -> "list[CompletionItem]":
    """Offer the kinds of source, the config's names, file names and, as the first word, the commands."""
    name, address = split_name(typed)
    kinds = source_kinds().names
    words = [start for kind in sorted(kinds) for start in _address_starts(kind)]
    with suppress(ConfigError, OSError):
        words += load_config(context.params.get("config_file")).sources
    if name:
        words = [f"{name}={word}" for word in words]
    elif context.meta.get("is_first_word"):
        words += COMMANDS
    scheme, colon, _ = address.partition(":")
    files = [] if colon and scheme in kinds else [_file_names(address)]
    return matching_words(typed, words) + files


def _address_starts(kind: str) -> list[str]:
    if kind in _ADDRESS_STARTS:
        return _ADDRESS_STARTS[kind]
    # Nothing says whether a plugin's address goes on after its kind.
    return [f"{kind}://"] if "+" in kind else [kind, f"{kind}:"]


def complete_map(_context: click.Context, _option: click.Parameter, typed: str) -> "list[CompletionItem]":
    """Offer the bundled maps, and file names."""
    from jobtop.sources.mapping.program import bundled_map_names

    return [*matching_words(typed, bundled_map_names()), _file_names(typed)]


def complete_theme(_context: click.Context, _option: click.Parameter, typed: str) -> "list[CompletionItem]":
    """Offer the names of the themes. This imports Textual."""
    from jobtop.ui.theme.loader import load_all_themes

    themes, _ = load_all_themes()
    return matching_words(typed, [theme.name for theme in themes])


def complete_job_field(_context: click.Context, _option: click.Parameter, typed: str) -> "list[CompletionItem]":
    """Offer what usage can be grouped by."""
    from jobtop.views.jobs import JOBS

    return matching_words(typed, [*(column.id for column in JOBS.columns), *JOBS.field_aliases])


def complete_filter(context: click.Context, _option: click.Parameter, typed: str) -> "list[CompletionItem]":
    """Offer, for a filter's last term, the fields of the view, or else a field's fixed values."""
    from jobtop.views.catalog import filtered_views, view_names

    view = view_names().get(context.params.get("view_name") or "")
    views = [each for each in (view, view.members) if each] if view and view.is_filtered else filtered_views()
    vocabulary = ViewVocabulary(views)
    field, colon, values = typed.rpartition(" ")[2].removeprefix("-").partition(":")
    if colon:
        before = typed.removesuffix(values.rpartition(",")[2])
        return matching_words(typed, [before + value for value in vocabulary.values(field, Fleet())])
    return matching_words(typed, [f"{typed.removesuffix(field)}{name}:" for name in vocabulary.field_names()])
