"""Redraws everything in ASCII, for terminals and locales without Unicode."""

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
    ">": "→›↳▶",
    "~": "…↩┄",
}
_ASCII_FOR = {char: plain for plain, chars in _REPLACEMENTS.items() for char in chars}


def to_ascii(text: str) -> str:
    """Keep the width, so that the layout holds."""
    if text.isascii():
        return text
    return "".join(char if char.isascii() else _ASCII_FOR.get(char) or "?" * cell_len(char) for char in text)


class AsciiFilter(LineFilter):
    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [Segment(to_ascii(text), style, control) for text, style, control in segments]
