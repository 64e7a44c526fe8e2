"""Loads a map: the user's own jq program, or a bundled one with its connection settings."""

import os
import re
import tomllib
from pathlib import Path

from msgspec import Struct, convert

from jobtop.text.suggestions import suggest

MAX_PROGRAM_BYTES = 2**20
_BUNDLED_FOLDER = Path(__file__).parent / "bundled"


class ConnectionDefaults(Struct, frozen=True, forbid_unknown_fields=True):
    """How to connect to the websocket of the system that a bundled map is for. The user's own settings win."""

    path: str = ""
    """For an address that has none, or only its start."""
    subprotocol: str | None = None
    send: tuple[str, ...] = ()
    """`$token` in these stands for the user's token as a JSON string, or null."""


class MapProgram(Struct, frozen=True):
    """A jq program that compiles."""

    name: str
    """A file's path, or a bundled map's name."""
    text: str
    connection: ConnectionDefaults = ConnectionDefaults()


def bundled_map_names() -> list[str]:
    """Return the names of the maps that come with jobtop."""
    return sorted(path.stem for path in _BUNDLED_FOLDER.glob("*.jq"))


def load_map(name: str, folder: Path = Path()) -> MapProgram:
    """Return the bundled map of this name, or else the file at this path from `folder`. May raise ValueError."""
    if (bundled := name.lower()) in bundled_map_names():
        path = _BUNDLED_FOLDER / f"{bundled}.jq"
        connection = convert(tomllib.loads(path.with_suffix(".toml").read_text("utf-8")), ConnectionDefaults)
        return MapProgram(bundled, path.read_text("utf-8"), connection)
    path = folder / os.path.expanduser(name)  # noqa: PTH111 (Path's raises on a bad ~user)
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_PROGRAM_BYTES + 1)
    except OSError as error:
        hint = f"; for a bundled map, {suggest(name, bundled_map_names())}" if name.isalnum() else ""
        raise ValueError(f"cannot read {path}: {error.strerror}{hint}") from None
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8; save it as that") from None
    if len(text.encode()) > MAX_PROGRAM_BYTES:
        raise ValueError(f"{path} is over the limit of {MAX_PROGRAM_BYTES // 2**20} MiB")
    if "\0" in text:
        raise ValueError(f"{path} is not UTF-8 text: it has a NUL character")
    _check_syntax(text, path)
    return MapProgram(str(path), text)


def _check_syntax(text: str, path: Path) -> None:
    """Raise ValueError with jq's first complaint about a program, and its line and column."""
    import jq

    try:
        jq.compile(text)
    except ValueError as error:
        problem = str(error).splitlines()[0].removeprefix("jq: error: ")
        if found := re.fullmatch(r"(.*) at <top-level>, (line \d+, column \d+):", problem):
            problem = f"{found[2]}: {found[1]}"
        raise ValueError(f"{path}: {problem}") from None
