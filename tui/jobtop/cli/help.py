"""The layout of `--help`: a command's docstring with its examples, and then its options under headings."""

import inspect
from typing import TYPE_CHECKING, Any, Literal, get_args

import click

if TYPE_CHECKING:
    from click.types import OptionHelpExtra

Heading = Literal[
    "Options", "What to show", "Screen", "Recording", "Reading sources", "Connecting", "Any JSON stream", "General"
]
"""In the order in which the help has them. The first is for a command's own options."""
_FLAGS_WIDTH = 22
"""The same under every heading, so that the descriptions line up."""


class Option(click.Option):
    """An option that the help lists under a heading, with its environment variable and its default in words."""

    def __init__(
        self, *arguments: Any, heading: Heading = "Options", default_text: str | None = None, **details: Any
    ) -> None:
        super().__init__(*arguments, **details)
        self.heading = heading
        self._default_text = default_text

    def get_help_extra(self, ctx: click.Context) -> "OptionHelpExtra":
        extra = super().get_help_extra(ctx)
        extra.pop("range", None)
        if self._default_text:
            extra["default"] = self._default_text
        # click's `show_envvar` would also name the variable in the error for a bad flag.
        if isinstance(self.envvar, str):
            extra["envvars"] = (self.envvar,)
        return extra


class Command(click.Command):
    """A command whose docstring has headings of its own, level with those of its options.

    If it reads sources, it answers another tool's flag with the way to say that here.
    """

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, list(args))
        except click.NoSuchOption as error:
            from jobtop.cli.foreign_flags import equivalent_of

            flag, names = error.option_name, {parameter.name for parameter in self.params}
            if "sources" in names and (equivalent := equivalent_of(flag, args, has_filter="filter_text" in names)):
                raise click.UsageError(f"there is no {flag}; use {equivalent}") from None
            raise

    def get_help_option_names(self, ctx: click.Context) -> list[str]:
        return ["-h", "--help"]

    def format_help_text(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        formatter.write_paragraph()
        formatter.write_text(inspect.cleandoc(self.help or ""))

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[Heading, list[tuple[str, str]]] = {heading: [] for heading in get_args(Heading)}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (row := option.get_help_record(ctx)):
                sections[option.heading if isinstance(option, Option) else "General"].append(row)
        for heading, rows in sections.items():
            if rows:
                with formatter.section(heading):
                    formatter.write_dl([(f"{flags:{_FLAGS_WIDTH}}", text) for flags, text in rows], _FLAGS_WIDTH)
