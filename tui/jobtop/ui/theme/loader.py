"""Finds and reads theme files, which have Textual's colours at the top level and our roles under `[variables]`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from textual.color import Color, ColorParseError
from textual.theme import BUILTIN_THEMES, Theme

import jobtop
from jobtop.config.settings import Config, config_folder
from jobtop.config.toml import ConfigError, Section
from jobtop.text.suggestions import suggest
from jobtop.ui.theme.palette import ATTRIBUTES, ROLE_DEFAULTS

_COLOUR_KEYS = (
    *("primary", "secondary", "accent", "success", "warning", "error"),
    *("foreground", "background", "surface", "panel"),
)
_SIXTEEN_COLOUR_TERMINALS = ("linux", "screen", "tmux", "ansi", "xterm", "xterm-color", "vt100", "vt220")


class UnknownTheme(ValueError):
    """No theme file has this name."""


def default_theme_name(environ: Mapping[str, str]) -> str:
    """Return the theme for the terminal that the environment describes."""
    # Rounding the dark theme to 16 colours turns yellow into red.
    has_few_colours = environ.get("TERM") in _SIXTEEN_COLOUR_TERMINALS and not environ.get("COLORTERM")
    return "ansi" if has_few_colours else "dark"


def configured_theme(config: Config) -> Theme:
    """Load the theme that the config names, or else the default for this terminal."""
    try:
        return load_theme(config.theme or default_theme_name(os.environ))
    except UnknownTheme as error:
        raise config.error("theme", error) from None


def load_theme(name: str) -> Theme:
    """Read the theme of that name, in any letter case. Raise UnknownTheme, or ConfigError for a broken file."""
    files = _theme_files()
    if name.lower() not in files:
        raise UnknownTheme(f"no theme is called {name!r}; {suggest(name, files)}")
    return _read_theme(name.lower(), files[name.lower()])


def load_all_themes() -> tuple[list[Theme], list[ConfigError]]:
    """Return the themes that can be read, and an error for each file that cannot."""
    themes, errors = [], []
    for name, path in _theme_files().items():
        try:
            themes.append(_read_theme(name, path))
        except ConfigError as error:
            errors.append(error)
    return themes, errors


def _theme_files() -> dict[str, Path]:
    """Return the files by theme name. The user's replace bundled ones of the same name."""
    package = Path(jobtop.__file__).parent
    # An editable install runs from the checkout, where themes/ sits beside tui/.
    bundled = package / "themes" if (package / "themes").is_dir() else package.parents[1] / "themes"
    paths = [path for folder in (bundled, config_folder() / "themes") for path in sorted(folder.glob("[!.]*"))]
    return {path.stem.lower(): path for path in paths if path.suffix.lower() == ".toml"}


def _read_theme(name: str, path: Path) -> Theme:
    top = Section.read(path).restrict_keys((*_COLOUR_KEYS, "dark", "ansi", "variables"))
    colours: dict[str, Any] = {key: top.get(key, str, _parse_colour) for key in _COLOUR_KEYS}
    variables = (
        top.table("variables").restrict_keys(ROLE_DEFAULTS).parse_all(str, lambda _, value: _parse_role_value(value))
    )
    is_dark = top.get("dark", bool, bool) is not False
    is_ansi = top.get("ansi", bool, bool) is True
    base = BUILTIN_THEMES[f"{'ansi' if is_ansi else 'textual'}-{'dark' if is_dark else 'light'}"]
    colours = {key: value or getattr(base, key) for key, value in colours.items()}
    return Theme(name, **colours, dark=is_dark, ansi=is_ansi, variables=(base.variables if is_ansi else {}) | variables)


def _parse_colour(text: str) -> str:
    try:
        return Color.parse(text.strip().lower()).hex
    except (ColorParseError, ValueError):
        raise ValueError(f'expected a colour such as "#6cb6ff" or "ansi_red", got {text!r}') from None


def _parse_role_value(text: str) -> str:
    """Parse a colour, attributes or both, and return them with the attributes first and the colour in hex."""
    words = text.lower().split()
    attributes = [word for word in words if word in ATTRIBUTES]
    colour = " ".join(word for word in words if word not in ATTRIBUTES)
    if attributes and not colour:
        return " ".join(attributes)
    return " ".join([*attributes, _parse_colour(colour)])
