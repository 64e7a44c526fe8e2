"""Draws in ASCII only, for terminals and locales without Unicode."""

import os
import sys

from rich.cells import cell_len
from rich.segment import Segment
from textual.color import Color
from textual.filter import LineFilter

_REPLACEMENTS = {
    "+": "╭╮╰╯┌┐└┘┬┴",
    "-": "─–╌▔",
    "|": "│▊▎",
    "=": "━▄▅",
    "#": "■█▆▇┃",
    ".": "·▂▃░",
    "_": "▁",
    "x": "✕",
    "o": "◌○",
    "*": "●◆",
    "^": "▲▴↑",
    "v": "▼▾↓",
    "<": "←◀",
    ">": "→›↳▶≥",
    "~": "…↩┄",
}
_ASCII_FOR = {char: plain for plain, chars in _REPLACEMENTS.items() for char in chars}


def needs_ascii() -> bool:
    """Whether the locale or the kind of terminal rules out Unicode."""
    environ = os.environ
    # Under LANG=C, Python sets LC_CTYPE to C.UTF-8 for itself, which says nothing about the terminal.
    ctype = environ.get("LC_CTYPE") if environ.get("LC_CTYPE") != "C.UTF-8" else None
    is_c_locale = (environ.get("LC_ALL") or ctype or environ.get("LANG")) in ("C", "POSIX")
    return is_c_locale or "utf" not in sys.stderr.encoding.lower() or environ.get("TERM") in ("linux", "vt100", "vt220")


def to_ascii(text: str) -> str:
    """Replace each other character with ASCII of the same width, so that the layout holds."""
    if text.isascii():
        return text
    return "".join(char if char.isascii() else _ASCII_FOR.get(char) or "?" * cell_len(char) for char in text)


class AsciiFilter(LineFilter):
    """Passes everything that Textual draws through `to_ascii`."""

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [Segment(to_ascii(text), style, control) for text, style, control in segments]
