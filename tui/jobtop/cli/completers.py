"""Shell completion for the values of arguments: sources, themes and columns."""

from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from jobtop.cli.command_loader import COMMANDS
from jobtop.config.settings import load_config
from jobtop.config.toml import ConfigError
from jobtop.sources.entry_points import source_kinds

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem


def _with_prefix(typed: str, words: Iterable[str]) -> list[str]:
    return [word for word in words if word.startswith(typed)]


def complete_source(context: click.Context, _argument: click.Parameter, typed: str) -> "list[CompletionItem]":
    """Offer the kinds of source, the config's names and, as the first word, the commands; or else file names."""
    from click.shell_completion import CompletionItem

    # Those that need a host or a command after them are left out, since the shell would end the word.
    words = sorted(
        kind for kind in source_kinds().names if "+" not in kind and kind not in ("ws", "wss", "ssh", "exec")
    )
    with suppress(ConfigError):
        words += load_config(context.params.get("config_file")).sources
    if context.info_name == "jobtop" and not context.params.get("sources"):
        words += [name for name in COMMANDS if name not in words]
    matches = [CompletionItem(word) for word in _with_prefix(typed, words)]
    return matches or [CompletionItem(typed, type="file")]


def complete_theme(_context: click.Context, _option: click.Parameter, typed: str) -> list[str]:
    """Offer the names of the themes. This imports Textual."""
    from jobtop.ui.theme.loader import load_all_themes

    return _with_prefix(typed, [theme.name for theme in load_all_themes()[0]])


def complete_column(context: click.Context, _option: click.Parameter, typed: str) -> list[str]:
    """Offer the columns of the view that `--view` names, for both `-COLUMN` and `A,B`."""
    from jobtop.views.catalog import VIEWS

    view = VIEWS.get(context.params.get("view_name") or "")
    if view is None:
        return []
    before = typed[: max(typed.rfind(","), typed.rfind("-")) + 1]
    return _with_prefix(typed, [before + column.id for column in view.columns])


def complete_job_field(_context: click.Context, _option: click.Parameter, typed: str) -> list[str]:
    """Offer what usage can be grouped by."""
    from jobtop.views.jobs import JOBS

    return _with_prefix(typed, [*(column.id for column in JOBS.columns), *JOBS.field_aliases])
