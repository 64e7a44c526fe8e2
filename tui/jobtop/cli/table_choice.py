"""The options that choose a view and how it is written, and the view, columns and sort that they name."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from jobtop.cli.completers import matching_words
from jobtop.cli.options import DURATION, by_option
from jobtop.cli.parameters import F, option, option_group
from jobtop.export.catalog import FORMATS, check_format
from jobtop.model.fleet import Fleet
from jobtop.views.base.columns import Column
from jobtop.views.base.sorting import Sort
from jobtop.views.base.view import View
from jobtop.views.catalog import VIEWS, view_named, view_names
from jobtop.views.variants import UnknownField, grouped_by, grouped_by_default, in_steps

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem


def table_options(*, is_view_required: bool, default_format: str) -> Callable[[F], F]:
    """Return the decorator that adds the options of a `TableOptions`."""
    return option_group(
        option(
            "--view",
            "view_name",
            required=is_view_required,
            type=click.Choice(list(view_names()), case_sensitive=False),
            metavar="VIEW",
            help=f"Use this table: {', '.join(VIEWS)}.",
        ),
        option(
            "--format",
            "format_name",
            type=click.Choice(list(FORMATS), case_sensitive=False),
            default_text=default_format,
            help="Write in this format.",
        ),
        option(
            "--sort",
            "sort_text",
            metavar="[-]COLUMN",
            shell_complete=_complete_sort,
            help="Sort by this column. A minus puts the largest first.",
        ),
        option(
            "--columns",
            "columns_text",
            metavar="A,B",
            shell_complete=_complete_columns,
            help="Write only these columns, in this order.",
        ),
        option("--step", "step_s", type=DURATION, help="Make the activity view a time series, with a row this often."),
        option("--iso-times", "has_iso_times", is_flag=True, help="Write times as ISO 8601, not epoch seconds."),
        by_option,
    )


def _complete_sort(context: click.Context, _option: click.Parameter, typed: str) -> "list[CompletionItem]":
    sign = "-" if typed.startswith("-") else ""
    return matching_words(typed, [sign + column_id for column_id in _column_ids(context)])


def _complete_columns(context: click.Context, _option: click.Parameter, typed: str) -> "list[CompletionItem]":
    chosen = typed.split(",")[:-1]
    lists = [",".join([*chosen, column_id]) for column_id in _column_ids(context) if column_id not in chosen]
    return matching_words(typed, lists, may_continue=True)


def _column_ids(context: click.Context) -> list[str]:
    """Return the columns of the view that a half-typed command line names, if it names one."""
    given = context.params
    if given.get("view_name") is None:
        return []
    try:
        view = TableOptions(given["view_name"], step_s=given.get("step_s")).choose().view
    except click.UsageError:
        return []
    return [column.id for column in view.columns]


class TableChoice(NamedTuple):
    """A view, and the user's columns and order for it."""

    view: View[Any]
    columns: list[Column[Any]]
    """Empty for the format's usual ones."""
    sort: Sort


@dataclass
class TableOptions:
    """The values of `table_options`."""

    view_name: str | None = None
    by: str | None = None
    step_s: float | None = None
    format_name: str | None = None
    sort_text: str | None = None
    columns_text: str | None = None
    has_iso_times: bool = False

    @classmethod
    def pop_from(cls, options: dict[str, Any]) -> "TableOptions":
        """Take its values out of a command's options."""
        return cls(**{field.name: options.pop(field.name) for field in fields(cls)})

    def choose(self, fleet: Fleet | None = None) -> TableChoice:
        """Return what the options name, or raise a usage error. Only with a fleet is an unknown `--by` an error."""
        view = self._view(fleet)
        try:
            columns = [view.column(name) for name in (self.columns_text or "").split(",") if name.strip()]
            sort = Sort()
            if text := self.sort_text:
                sort = Sort(view.column(text.removeprefix("-")), is_reversed=text.startswith("-"))
            check_format(view, self.format_name or "text", columns)
        except ValueError as error:
            raise click.UsageError(str(error)) from None
        return TableChoice(view, columns, sort)

    def _view(self, fleet: Fleet | None) -> View[Any]:
        view = view_named(self.view_name or "")
        try:
            view = grouped_by_default(view, fleet) if self.by is None else grouped_by(view, self.by, fleet)
        except ValueError as error:
            if fleet or not isinstance(error, UnknownField):
                raise click.UsageError(f"--by: {error}") from None
        try:
            return view if self.step_s is None else in_steps(view, self.step_s)
        except ValueError as error:
            raise click.UsageError(f"--step: {error}") from None
