"""Reads and checks the user's `config.toml`, and the site's beneath it."""

import os
import re
import stat
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta, Struct, structs
from platformdirs import site_config_dir, user_config_path

from jobtop.config.keymap import ACTIONS
from jobtop.config.toml import ConfigError, Section, parse_seconds
from jobtop.errors import BadSetting
from jobtop.net.handshake import Handshake, TextValue, parse_header_name, parse_subprotocol
from jobtop.sources.base import Source
from jobtop.sources.registry import SOURCE_NAME
from jobtop.text.units import parse_duration, parse_size

if TYPE_CHECKING:
    from jobtop.config.alerts import AlertRule
    from jobtop.sources.mapping.program import MapProgram

MAX_KEEP = 100_000_000
MIN_INTERVAL_S = 0.1
_FILE_NAME = "config.toml"
_TOP_KEYS = (
    *("default_sources", "theme", "ascii", "keep", "history", "slow", "interval", "timezone", "ca_file"),
    *("sources", "slow_rules", "columns", "keys", "alerts"),
)
_FIELD_BY_KEY = {"history": "history_bytes", "slow": "slow_s", "interval": "interval_s"}
"""The fields of `Config` that are not named as their keys are."""
_SOURCE_KEYS = (
    *("address", "token_file", "password_file", "ca_file", "interval", "timezone", "settings"),
    *("map", "headers", "subprotocol", "send"),
)


class SourceConfig(Struct, frozen=True):
    """One entry under `[sources]`: an address, and the options that only this source has."""

    address: str
    token_file: Path | None = None
    ca_file: Path | None = None
    interval_s: float | None = None
    password_file: Path | None = None
    timezone: tzinfo | None = None
    settings: Mapping[str, object] = {}
    """The source's own options. Only the source can check them, and any of them may be a secret."""
    map_name: str | None = None
    """A bundled map's name, or a path from the folder of the file that holds this entry."""
    handshake: Handshake = Handshake()

    def __repr__(self) -> str:
        """Leave out the settings, which may be secrets."""
        return f"SourceConfig({self.address!r})"


class Config(Struct, frozen=True):
    """The user's `config.toml` over the site's. None or an empty value means that the key is not set."""

    path: Path
    """The user's file, which need not exist."""
    site_path: Path | None = None
    """The site's file, if there is one."""
    site_problem: str | None = None
    """Why the site's file is not used. A user cannot mend it, so it must not stop their commands."""
    site_keys: frozenset[str] = frozenset()
    """The settings that come from the site's file, such as `theme` and `sources.prod`."""
    default_sources: tuple[str, ...] = ()
    sources: Mapping[str, SourceConfig] = {}
    theme: str | None = None
    ascii: bool = False
    keep: int | None = None
    history_bytes: int | None = None
    slow_s: float | None = None
    interval_s: float | None = None
    timezone: tzinfo | None = None
    ca_file: Path | None = None
    slow_rules: Mapping[str, float] = {}
    """Slow thresholds in seconds, by pattern of exchange name."""
    columns: Mapping[str, tuple[str, ...]] = {}
    """Column ids, by view."""
    keys: Mapping[str, tuple[str, ...]] = {}
    """Keys as the user spelt them, by action. `ui.bindings` checks them, since that needs Textual."""
    alerts: "tuple[AlertRule, ...]" = ()

    def file_of(self, key: str) -> Path:
        """Return the file that holds a top-level key, an entry of a table, or a key of a source."""
        entry = ".".join(key.split(".")[:2]) if key.startswith("sources.") else key
        return self.site_path if self.site_path and entry in self.site_keys else self.path

    def error(self, key: str, problem: object) -> ConfigError:
        """Return the error for a key, in the file that holds it."""
        return ConfigError(self.file_of(key), key, problem)

    def without_site_theme_and_keys(self) -> "Config":
        """Return a copy in which the theme and the keys are set only if they are the user's own."""
        theme = None if "theme" in self.site_keys else self.theme
        keys = {name: keys for name, keys in self.keys.items() if f"keys.{name}" not in self.site_keys}
        return structs.replace(self, theme=theme, keys=keys)

    def name_of_address(self, address: str) -> str | None:
        """Return the name of the first source with this address. Its options apply to the bare address too."""
        return next((name for name, source in self.sources.items() if source.address == address), None)

    def load_map(self, name: str) -> "MapProgram | None":
        """Return the map of a `[sources.NAME]`, if it has one. May raise ConfigError."""
        if (map_name := self.sources[name].map_name) is None:
            return None
        from jobtop.sources.mapping.program import load_map

        try:
            return load_map(map_name, self.file_of(f"sources.{name}").parent)
        except ValueError as error:
            raise self.error(f"sources.{name}.map", error) from None

    def check_keys_apply(self, name: str, source: Source) -> None:
        """Raise ConfigError if a `[sources.NAME]` has a map or a handshake that its kind of source would ignore."""
        entry = self.sources[name]
        if entry.map_name is not None and not source.accepts_map:
            raise self.error(f"sources.{name}.map", "is for a websocket, exec:COMMAND, a pipe or a file")
        if entry.handshake != Handshake() and not source.has_handshake:
            raise self.error(f"sources.{name}", "headers, subprotocol and send are for websockets")

    def source_error(self, name: str, error: Exception) -> ConfigError:
        """Return the error for a `[sources.NAME]` that could not be opened, at the key that is to blame."""
        key = f"settings.{error.name}" if isinstance(error, BadSetting) else "address"
        return self.error(f"sources.{name}.{key}", error)


def config_folder() -> Path:
    """Return the folder of `config.toml` and of the user's themes."""
    return user_config_path("jobtop")


def site_config_paths() -> list[Path]:
    """Return where the site's `config.toml` may be. The first that exists is read."""
    folders = map(Path, site_config_dir("jobtop", multipath=True).split(os.pathsep))
    # A relative one would let whoever owns the working folder configure a command.
    return [folder / _FILE_NAME for folder in folders if folder.is_absolute()]


def parse_interval(text: object) -> float:
    """Parse the time between polls into seconds. Raise ValueError if it is malformed or too short."""
    seconds = parse_duration(str(text))
    if seconds < MIN_INTERVAL_S:
        raise ValueError(f"expected at least {MIN_INTERVAL_S * 1000:.0f}ms")
    return seconds


def parse_timezone(text: str) -> tzinfo:
    """Parse a zone's name, in any letter case, or an offset such as +05:30. Raise ValueError for anything else."""
    from zoneinfo import ZoneInfo, available_timezones

    name = text.strip().lower()
    if name in ("utc", "z"):
        return UTC
    with suppress(ValueError, OSError, KeyError):
        if re.match(r"[+-]\d\d", name):
            return datetime.strptime(name.ljust(5, "0"), "%z").tzinfo or UTC
        return ZoneInfo(text.strip())
    if spelt := next((known for known in available_timezones() if known.lower() == name), None):
        return ZoneInfo(spelt)
    raise ValueError(f"expected a time zone such as Europe/Paris, UTC or +05:30, got {text[:40]!r}")


def load_config(path: Path | None = None) -> Config:
    """Read the given file, or else the user's own if it is there, over the site's. May raise ConfigError.

    Tables are merged entry by entry. A source is replaced whole, so that the site's token goes to no other address,
    and so is the table of keys, so that no two of them clash.
    """
    user_path = path or config_folder() / _FILE_NAME
    site_path = next(filter(os.path.exists, site_config_paths()), None)
    try:
        site, site_problem = (_parse_settings(_read_site_file(site_path)) if site_path else {}), None
    except ConfigError as error:
        site, site_problem = {}, str(error)
    settings = _parse_settings(_read_file(user_path)) if path or user_path.exists() else {}
    site_keys: set[str] = set()
    for key, value in site.items():
        if key == "keys" and key in settings:
            continue
        if isinstance(value, dict):
            # The user's come first, since the first slow rule or address that matches wins.
            own = settings.setdefault(key, {})
            fold = str.lower if key == "slow_rules" else str
            taken = set(map(fold, own))
            added = {name: entry for name, entry in value.items() if fold(name) not in taken}
            own.update(added)
            site_keys.update(f"{key}.{name}" for name in added)
        elif key not in settings:
            settings[key] = value
            site_keys.add(key)
    fields = {_FIELD_BY_KEY.get(key, key): value for key, value in settings.items()}
    return Config(user_path, site_path, site_problem, frozenset(site_keys), **fields)


def _read_file(path: Path) -> Section:
    return Section.read(path).restrict_keys(_TOP_KEYS)


def _read_site_file(path: Path) -> Section:
    top = _read_file(path)
    if (path.stat().st_mode | path.parent.stat().st_mode) & stat.S_IWOTH:
        raise ConfigError(path, None, "anyone may write to it or its folder, and so could run commands as you")
    if "alerts" in top.values:
        raise top.error(
            "alerts",
            "in the site's file they would run for every user; move them to the file that your relay's --config names",
        )
    return top


def _parse_settings(top: Section) -> dict[str, Any]:
    """Return, by key, the settings that one file has."""
    sources = top.table("sources")
    settings = {
        "default_sources": top.get("default_sources", str | list[str], _as_tuple),
        "sources": {name: _parse_source(sources, name) for name in sources.values},
        "theme": top.get("theme", str, str),
        "ascii": top.get("ascii", bool, bool),
        "keep": top.get("keep", Annotated[int, Meta(ge=1, le=MAX_KEEP)], int),
        "history": top.get("history", str | int, lambda size: int(parse_size(str(size)))),
        "slow": top.get("slow", str | float, parse_seconds),
        "interval": top.get("interval", str | float, parse_interval),
        "timezone": top.get("timezone", str, parse_timezone),
        "ca_file": top.get("ca_file", str, partial(_resolve_path, top.path)),
        "slow_rules": top.table("slow_rules").parse_all(str | float, lambda _, value: parse_seconds(value)),
        "columns": _parse_columns(top.table("columns")),
        "keys": top.table("keys").restrict_keys(ACTIONS).parse_all(str | list[str], lambda _, keys: _as_tuple(keys)),
        "alerts": _parse_alerts(top),
    }
    return {key: value for key, value in settings.items() if key in top.values}


def _parse_alerts(top: Section) -> "tuple[AlertRule, ...]":
    if "alerts" not in top.values:
        return ()
    from jobtop.config.alerts import parse_alerts

    return parse_alerts(top)


def _resolve_path(config_path: Path, text: str) -> Path:
    return config_path.parent / os.path.expanduser(text)  # noqa: PTH111 (Path.expanduser raises on a bad ~user)


def _as_tuple(value: str | list[str]) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else tuple(value)


def _parse_columns(section: Section) -> dict[str, tuple[str, ...]]:
    if not section.values:
        return {}
    from jobtop.views.catalog import view_names

    views = {name: view for name, view in view_names().items() if view.is_filtered}
    chosen = section.restrict_keys(views).parse_all(list[str], _column_ids)
    return {views[name].name: ids for name, ids in chosen.items()}


def _column_ids(view_name: str, ids: list[str]) -> tuple[str, ...]:
    """Return the columns' own ids, without repeats."""
    from jobtop.views.catalog import view_named

    return tuple(dict.fromkeys(view_named(view_name).column(column_id).id for column_id in ids))


def _parse_source(sources: Section, name: str) -> SourceConfig:
    if not SOURCE_NAME.fullmatch(name):
        raise sources.error(name, "a name is a letter, then letters, digits, _ or -")
    if isinstance(sources.values[name], str):
        return SourceConfig(sources.values[name])
    section = sources.table(name).restrict_keys(_SOURCE_KEYS)
    address = section.get("address", str, str)
    if not address:
        raise section.error("address", "is required")

    resolve_path = partial(_resolve_path, section.path)
    return SourceConfig(
        address,
        token_file=section.get("token_file", str, resolve_path),
        ca_file=section.get("ca_file", str, resolve_path),
        interval_s=section.get("interval", str | float, parse_interval),
        password_file=section.get("password_file", str, resolve_path),
        timezone=section.get("timezone", str, parse_timezone),
        settings=section.table("settings").values,
        map_name=section.get("map", str, str),
        handshake=_parse_handshake(section),
    )


def _parse_handshake(section: Section) -> Handshake:
    parse_value = partial(_parse_text_value, section.path)

    def parse_header(name: str, value: object) -> TextValue:
        parse_header_name(name)
        return parse_value(value)

    def parse_messages(value: object) -> tuple[TextValue, ...]:
        return tuple(map(parse_value, value if isinstance(value, list) else [value]))

    headers = section.table("headers")
    if any(":" in name for name in headers.values):
        # Without naming the key, since it holds the value.
        raise section.error("headers", 'expected { NAME = "VALUE" }, with no colon in a name')
    return Handshake(
        headers=headers.parse_all(object, parse_header),
        subprotocol=section.get("subprotocol", str, parse_subprotocol),
        send=section.get("send", object, parse_messages) or (),
    )


def _parse_text_value(config_path: Path, value: object) -> TextValue:
    if isinstance(value, str):
        return TextValue(text=value)
    entries = [(key.lower(), item) for key, item in value.items()] if isinstance(value, dict) else []
    match entries:
        case [("file", str(path))]:
            return TextValue(file=_resolve_path(config_path, path))
        case [("env", str(variable))]:
            return TextValue(variable=variable)
    raise ValueError('expected text in quotes, { file = "PATH" } or { env = "VARIABLE" }')
