"""Reads a TOML file that a person wrote, and reports each mistake with its file and key."""

import re
import tomllib
from collections.abc import Callable, Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from msgspec import ValidationError, convert

from jobtop.text.suggestions import suggest
from jobtop.text.units import parse_duration

T = TypeVar("T")


class ConfigError(Exception):
    """A mistake in the config or in a theme file. It ends a command with status 2."""

    def __init__(self, path: Path | str, key: str | None, problem: object) -> None:
        super().__init__(f"{path}: {key}: {problem}" if key else f"{path}: {problem}")
        self.path = path


class Section:
    """One table of a TOML file. Every mistake in it is reported with the file and the key."""

    def __init__(self, path: Path, values: Mapping[str, Any], prefix: str = "") -> None:
        self.path = path
        self.values = values
        self._prefix = prefix

    @classmethod
    def read(cls, path: Path) -> "Section":
        """Read a file, and return its top-level table."""
        try:
            return cls(path, tomllib.loads(path.read_text(encoding="utf-8-sig")))
        except OSError as error:
            raise ConfigError(path, None, error.strerror) from None
        except UnicodeDecodeError:
            raise ConfigError(path, None, "is not UTF-8; save it as that") from None
        except tomllib.TOMLDecodeError as error:
            raise ConfigError(path, _key_on_line(path, str(error)), error) from None

    def error(self, key: str, problem: object) -> ConfigError:
        """Return the error for one of this table's keys, for the caller to raise."""
        return ConfigError(self.path, self._prefix + key, problem)

    def restrict_keys(self, known: Collection[str]) -> "Section":
        """Refuse any other key, and return the section with its keys in lower case."""
        for key in self.values:
            if key.lower() not in known:
                raise self.error(key, f"unknown key; {suggest(key, known)}")
        lowered = {key.lower(): value for key, value in self.values.items()}
        if len(lowered) < len(self.values):
            raise self.error(next(key for key in self.values if key not in lowered), "given twice, in different case")
        return Section(self.path, lowered, self._prefix)

    def get(self, key: str, kind: Any, parse: Callable[[Any], T]) -> T | None:
        """Return the value, checked against a type and passed through `parse`; or None if the key is absent.

        `parse` may raise ValueError.
        """
        if key not in self.values:
            return None
        try:
            return parse(convert(self.values[key], kind))
        except (ValidationError, ValueError) as error:
            if isinstance(error, ValidationError) and isinstance(self.values[key], dict):
                raise self.error(key, "expected a value, not a table; put a name with dots in quotes") from None
            raise self.error(key, str(error).replace("`", "").replace("Expected", "expected")) from None

    def parse_all(self, kind: Any, parse: Callable[[str, Any], T]) -> dict[str, T]:
        """Return every value of the table, as `get` would. `parse` receives the key first."""
        found = {key: self.get(key, kind, partial(parse, key)) for key in self.values}
        return {key: value for key, value in found.items() if value is not None}

    def table(self, key: str) -> "Section":
        """Return the table under a key, or an empty one if the key is absent."""
        return Section(self.path, self.get(key, dict[str, Any], dict) or {}, f"{self._prefix}{key}.")


def parse_seconds(value: str | float) -> float:
    """Parse a duration that is written as text, such as "5m", or as a number of seconds. May raise ValueError."""
    return parse_duration(value if isinstance(value, str) else f"{value:f}")


def _key_on_line(path: Path, message: str) -> str | None:
    """Return the key on the line that a syntax error's message points to, if there is one."""
    lines = path.read_text(encoding="utf-8-sig").split("\n")
    place = re.search(r"at line (\d+)", message)
    # Not whatever comes before an equals sign, which on a later line of a list may be a secret.
    key = re.match(r"""\s*((?:[\w.-]|"[^":{]*"|'[^':{]*')+)\s*=""", lines[int(place[1]) - 1 if place else -1])
    return key[1] if key else None
