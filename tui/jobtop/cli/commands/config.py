"""`jobtop config`: shows each setting and its origin, and checks the config file."""

import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import click
from click.core import ParameterSource

from jobtop.cli.config_check import check_sources, missing_file_warnings
from jobtop.cli.context import CommandContext, default_source, preferences_from
from jobtop.cli.help import Command
from jobtop.cli.options import SOURCE_NOTE, history_option, job_option, screen_options, source_options
from jobtop.cli.output import print_message
from jobtop.config.settings import Config, SourceConfig, site_config_paths
from jobtop.errors import BadAddress, BadSetting
from jobtop.history.history import FILE_BUDGET_BYTES, LIVE_BUDGET_BYTES
from jobtop.model.exchanges.log import DEFAULT_KEEP
from jobtop.model.exchanges.slow_thresholds import DEFAULT_SLOW_S
from jobtop.net.handshake import Handshake
from jobtop.sources.base import SourceOptions
from jobtop.sources.registry import open_source, split_name
from jobtop.text.sanitize import sanitize
from jobtop.text.units import format_size, format_time
from jobtop.ui.theme.loader import default_theme_name

SettingRow = tuple[str, str, str]
"""A setting, its value, and where that came from."""
_EXAMPLE = """\
default_sources = ["site"]
[sources]
site = "wss://relay.example.org:8765\""""


@click.command(cls=Command, epilog=SOURCE_NOTE)
@screen_options
@history_option
@job_option
@source_options
@click.pass_context
def command(click_context: click.Context, /, theme_name: str | None, is_ascii: bool, **options: Any) -> int:
    """Show each setting and where it came from, and check the config file.

    \b
    Examples:
      # Which settings apply, and is my config right?
      jobtop config
      # Is this other file right?
      jobtop config --config site.toml
      # What do this variable and this flag change?
      JOBTOP_SLOW=2s jobtop config --keep 1000

    A flag wins over a variable, a variable over your config file, and that over the site's. It checks their sources
    without connecting to any, and prints no token, password, header or message. The exit status is 2 if a file has a
    mistake.
    """
    context = CommandContext(**options)
    preferences_from(context.config, theme_name, is_ascii=is_ascii)  # To check the theme and the keys.
    _print_table([("SETTING", "VALUE", "FROM"), *_setting_rows(click_context, context), *_table_rows(context.config)])
    config = context.config
    for warning in missing_file_warnings(config):
        print_message(warning)
    if not config.sources and not config.default_sources:
        print_message(f"no source is configured; to name one and open it by default, write in {config.path}:")
        click.echo(_EXAMPLE, err=True)
    return check_sources(config)


def _print_table(rows: list[SettingRow]) -> None:
    cells = [[sanitize(cell) for cell in row] for row in rows]
    name_width = max(len(name) for name, _, _ in cells)
    value_width = max(len(value) for _, value, _ in cells)
    for name, value, origin in cells:
        click.echo(f"{name:{name_width}}  {value:{value_width}}  {origin}")


def _setting_rows(click_context: click.Context, context: CommandContext) -> Iterator[SettingRow]:
    """Yield the settings that a flag, a variable or a top-level key of the config can set."""
    config, values = context.config, click_context.params | click_context.meta

    def row(flag: str, from_file: object, default: str, show: Callable[[Any], str] = str) -> SettingRow:
        option = next(each for each in click_context.command.params if flag in each.opts)
        name = flag[2:].replace("-", "_")
        match click_context.get_parameter_source(option.name or ""):
            case ParameterSource.COMMANDLINE:
                return name, show(values[option.name or ""]), flag
            case ParameterSource.ENVIRONMENT:
                return name, show(values[option.name or ""]), str(option.envvar)
        return (name, default, "default") if from_file is None else (name, show(from_file), _origin(config, name))

    def secret(name: str) -> SettingRow:
        variable = f"JOBTOP_{name.upper()}"
        if path := values[f"{name}_file"]:
            return name, f"in {path}", f"--{name}-file"
        if os.environ.get(variable):
            return name, "set", variable
        path = os.environ.get(f"{variable}_FILE")
        return (name, f"in {path}", f"{variable}_FILE") if path else (name, "none", "default")

    yield row("--config", None, f"{config.path}{'' if config.path.exists() else ' (not there)'}")
    not_there = "".join(f"{path} (not there)" for path in site_config_paths()[-1:])
    site_origin = "XDG_CONFIG_DIRS" if os.environ.get("XDG_CONFIG_DIRS") else "default"
    yield "site_config", str(config.site_path or not_there or "none"), site_origin
    yield _default_sources_row(context)
    yield row("--theme", config.theme, default_theme_name(os.environ))
    yield row("--ascii", config.ascii or None, "if the terminal needs it", lambda flag: str(flag).lower())
    yield row("--keep", config.keep, str(DEFAULT_KEEP))
    budgets = f"{format_size(LIVE_BUDGET_BYTES)}, or {format_size(FILE_BUDGET_BYTES)} for files"
    yield row("--history", config.history_bytes, budgets, format_size)
    yield row("--since", None, "24h on the dashboard", format_time)
    yield row("--slow", config.slow_s, f"each exchange's own, or {_format_seconds(DEFAULT_SLOW_S)}", _format_seconds)
    yield row("--interval", config.interval_s, "each source's own", _format_seconds)
    yield row("--timezone", config.timezone, "this machine's")
    yield row("--ca-file", config.ca_file, "the system's CAs")
    yield row("--log-file", None, "none")
    yield secret("token")
    yield secret("password")
    if context.map:
        yield "map", context.map.name, "--map"
    yield from ((key, value, "options") for key, value in _handshake_values(context.handshake).items() if value)


def _default_sources_row(context: CommandContext) -> SettingRow:
    if context.sources:
        sources, origin = context.sources, "arguments"
    elif context.config.default_sources:
        sources, origin = context.config.default_sources, _origin(context.config, "default_sources")
    else:
        sources, origin = [default_source()], "default"
    return "default_sources", " ".join(map(_without_secrets, sources)), origin


def _origin(config: Config, key: str) -> str:
    """Name the file that holds a key. The site's has its whole path, since both are called config.toml."""
    path = config.file_of(key)
    return path.name if path == config.path else str(path)


def _table_rows(config: Config) -> Iterator[SettingRow]:
    return ((key, value, _origin(config, key)) for key, value in _table_entries(config))


def _table_entries(config: Config) -> Iterator[tuple[str, str]]:
    """Yield the key and value of each entry of the config's tables."""
    for name, source in config.sources.items():
        for key, value in _source_values(source).items():
            if value is not None:
                yield f"sources.{name}.{key}", str(value)
    yield from ((f"slow_rules.{name}", _format_seconds(value)) for name, value in config.slow_rules.items())
    yield from ((f"columns.{view}", ",".join(ids)) for view, ids in config.columns.items())
    yield from ((f"keys.{action}", " ".join(keys)) for action, keys in config.keys.items())
    yield from ((f"alerts.{rule.name}", rule.summary) for rule in config.alerts)


def _source_values(source: SourceConfig) -> dict[str, object]:
    return {
        "address": _without_secrets(source.address, source.settings),
        "token_file": source.token_file,
        "ca_file": source.ca_file,
        "interval": None if source.interval_s is None else _format_seconds(source.interval_s),
        "password_file": source.password_file,
        "timezone": source.timezone,
        "map": source.map_name,
        **_handshake_values(source.handshake),
        # Nothing says which of a plugin's settings are secrets.
        **{f"settings.{name}": "set" for name in source.settings},
    }


def _handshake_values(handshake: Handshake) -> dict[str, str | None]:
    return {
        "subprotocol": handshake.subprotocol,
        **{f"headers.{name}": repr(value) for name, value in handshake.headers.items()},
        **{f"send.{number}": repr(value) for number, value in enumerate(handshake.send, 1)},
    }


def _format_seconds(value: float) -> str:
    return f"{value:g}s"


def _without_secrets(argument: str, settings: Mapping[str, object] | None = None) -> str:
    """Return `[NAME=]SOURCE` as the source names itself. A URL or a command's arguments may hold a secret."""
    name, address = split_name(argument)
    if ":" in address or "//" in address:
        try:
            address = open_source(address, SourceOptions(settings=settings or {})).address
        except BadSetting:
            address = f"{address.partition(':')[0]}://..."
        except (BadAddress, UnicodeEncodeError) as error:
            address = f"({error})"
    return f"{name}={address}" if name else address
