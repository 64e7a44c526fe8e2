"""Reads and checks the user's `config.toml`."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta, Struct
from platformdirs import user_config_path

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
_TOP_KEYS = (
    *("default_sources", "theme", "ascii", "keep", "history", "slow", "interval", "timezone", "ca_file"),
    *("sources", "slow_rules", "columns", "keys", "alerts"),
)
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
    """A bundled map's name, or a path from the config's folder."""
    handshake: Handshake = Handshake()

    def __repr__(self) -> str:
        """Leave out the settings, which may be secrets."""
        return f"SourceConfig({self.address!r})"


class Config(Struct, frozen=True):
    """The content of `config.toml`. None or an empty value means that the key is not set."""

    path: Path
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

    def name_of_address(self, address: str) -> str | None:
        """Return the name of the first source with this address. Its options apply to the bare address too."""
        return next((name for name, source in self.sources.items() if source.address == address), None)

    def load_map(self, name: str) -> "MapProgram | None":
        """Return the map of a `[sources.NAME]`, if it has one. May raise ConfigError."""
        if (map_name := self.sources[name].map_name) is None:
            return None
        from jobtop.sources.mapping.program import load_map

        try:
            return load_map(map_name, self.path.parent)
        except ValueError as error:
            raise ConfigError(self.path, f"sources.{name}.map", error) from None

    def check_keys_apply(self, name: str, source: Source) -> None:
        """Raise ConfigError if a `[sources.NAME]` has a map or a handshake that its kind of source would ignore."""
        entry = self.sources[name]
        if entry.map_name is not None and not source.accepts_map:
            raise ConfigError(self.path, f"sources.{name}.map", "is for a websocket, exec:COMMAND, a pipe or a file")
        if entry.handshake != Handshake() and not source.has_handshake:
            raise ConfigError(self.path, f"sources.{name}", "headers, subprotocol and send are for websockets")

    def source_error(self, name: str, error: Exception) -> ConfigError:
        """Return the error for a `[sources.NAME]` that could not be opened, at the key that is to blame."""
        key = f"settings.{error.name}" if isinstance(error, BadSetting) else "address"
        return ConfigError(self.path, f"sources.{name}.{key}", error)


def config_folder() -> Path:
    """Return the folder of `config.toml` and of the user's themes."""
    return user_config_path("jobtop")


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
    """Read the given file, or else the one in the config folder if it is there. May raise ConfigError."""
    if path is None:
        path = config_folder() / "config.toml"
        if not path.exists():
            return Config(path)
    top = Section.read(path).restrict_keys(_TOP_KEYS)
    sources = top.table("sources")
    return Config(
        path,
        default_sources=top.get("default_sources", str | list[str], _as_tuple) or (),
        sources={name: _parse_source(sources, name) for name in sources.values},
        theme=top.get("theme", str, str),
        ascii=bool(top.get("ascii", bool, bool)),
        keep=top.get("keep", Annotated[int, Meta(ge=1, le=MAX_KEEP)], int),
        history_bytes=top.get("history", str | int, lambda size: int(parse_size(str(size)))),
        slow_s=top.get("slow", str | float, parse_seconds),
        interval_s=top.get("interval", str | float, parse_interval),
        timezone=top.get("timezone", str, parse_timezone),
        ca_file=top.get("ca_file", str, partial(_resolve_path, path)),
        slow_rules=top.table("slow_rules").parse_all(str | float, lambda _, value: parse_seconds(value)),
        columns=_parse_columns(top.table("columns")),
        keys=top.table("keys").restrict_keys(ACTIONS).parse_all(str | list[str], lambda _, keys: _as_tuple(keys)),
        alerts=_parse_alerts(top),
    )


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
    from jobtop.views.catalog import filtered_views

    return section.restrict_keys([view.name for view in filtered_views()]).parse_all(list[str], _column_ids)


def _column_ids(view_name: str, ids: list[str]) -> tuple[str, ...]:
    """Return the columns' own ids, without repeats."""
    from jobtop.views.catalog import VIEWS

    return tuple(dict.fromkeys(VIEWS[view_name].column(column_id).id for column_id in ids))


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
