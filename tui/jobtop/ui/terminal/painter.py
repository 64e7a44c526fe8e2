"""Sends the terminal only the cells that changed.

Textual rewrites every line that it thinks dirty, with full colour codes around each segment: 27 kB for a change of
focus, which is a second on a poor link. Comparing cells also lets redraws merge while the terminal is behind.
"""

from collections.abc import Generator, Iterable, Iterator
from functools import lru_cache
from itertools import compress, count, groupby
from operator import itemgetter, ne
from typing import NamedTuple

from rich.cells import cell_len
from rich.color import Color, ColorSystem
from rich.style import Style
from textual.strip import Strip

_ATTRIBUTE_CODES = {"bold": "1", "dim": "2", "italic": "3", "underline": "4", "reverse": "7"}


class Pen(NamedTuple):
    """A style, as the parameters of a Select Graphic Rendition sequence."""

    attributes: tuple[str, ...] = ()
    foreground: str = "39"
    background: str = "49"

    @property
    def marks_blanks(self) -> bool:
        """Whether a space looks different in this pen for more than its background: underlined or reversed."""
        return "4" in self.attributes or "7" in self.attributes


Cell = tuple[str, Pen]
"""One cell's text and pen. The second cell of a wide character has no text."""
_UNKNOWN: Cell = ("\0", Pen(background=""))


class _CellsOfPen(dict[str, Cell]):
    """One pen's cell for each character. Cells that are the same object compare far faster than equal ones."""

    def __init__(self, pen: Pen) -> None:
        self.pen = pen

    def __missing__(self, char: str) -> Cell:
        cell = self[char] = (char, self.pen)
        return cell


class Painter:
    """Keeps what the terminal shows and what it should show, and makes the escape codes from one to the other."""

    def __init__(self, width: int, height: int, colours: ColorSystem) -> None:
        self.size = (width, height)
        self._colours = colours
        self._wanted = [[_UNKNOWN] * width for _ in range(height)]
        self._shown = [[_UNKNOWN] * width for _ in range(height)]
        self._dirty: set[int] = set()

    @property
    def has_changes(self) -> bool:
        """Whether `flush` may have something to send."""
        return bool(self._dirty)

    def place(self, x: int, y: int, strip: Strip) -> None:
        """Set what should be shown from a cell rightwards. What is off the screen is dropped."""
        width, height = self.size
        if y < height and x < width:
            cells: list[Cell] = []
            for text, style, _ in strip:
                cells += _cells(text, _cells_of_style(style, self._colours))
            del cells[width - x :]
            self._wanted[y][x : x + len(cells)] = cells
            if self._wanted[y] != self._shown[y]:
                self._dirty.add(y)

    def flush(self) -> str:
        """Return what brings the terminal up to date, and assume that it is sent."""
        output = "".join(self._changes())
        self._dirty.clear()
        return output + "\x1b[m" if output else ""

    def _changes(self) -> Iterator[str]:
        pen = Pen()
        for y in sorted(self._dirty):
            wanted, shown, column = self._wanted[y], self._shown[y], None
            self._shown[y] = wanted.copy()
            if shown[0] is _UNKNOWN and _UNKNOWN not in wanted:
                pen = yield from _whole_line(y, wanted, pen)
                continue
            # The columns that differ. For speed, the comparison of every cell stays in C.
            for x in compress(count(), map(ne, wanted, shown)):
                text, new_pen = wanted[x]
                if not text or (text == " " == shown[x][0] and _blank_alike(new_pen, shown[x][1])):
                    continue
                if column is None:
                    yield f"\x1b[{y + 1};{x + 1}H"
                elif column != x:
                    yield _skip(wanted[column:x], pen)
                if new_pen is not pen and not (text == " " and _blank_alike(new_pen, pen)):
                    yield _change_pen(pen, new_pen)
                    pen = new_pen
                yield text
                is_wide = x + 1 < len(wanted) and not wanted[x + 1][0]
                column = x + (2 if is_wide else 1)


def _whole_line(y: int, cells: list[Cell], pen: Pen) -> Generator[str, None, Pen]:
    """Draw a line that has never been shown, which needs no comparing. Return the last pen."""
    yield f"\x1b[{y + 1};1H"
    for new_pen, run in groupby(cells, itemgetter(1)):
        text = "".join(map(itemgetter(0), run))
        if text.strip(" ") or not _blank_alike(new_pen, pen):
            yield _change_pen(pen, new_pen)
            pen = new_pen
        yield text
    return pen


def _cells(text: str, known: _CellsOfPen) -> Iterable[Cell]:
    """Split text into cells. A combining character joins the one before it."""
    if text.isascii() or all(cell_len(char) == 1 for char in set(text)):
        return map(known.__getitem__, text)
    pen = known.pen
    cells: list[Cell] = []
    for char in text:
        if width := cell_len(char):
            cells += [(char, pen), ("", pen)][:width]
        elif cells:
            lead = -1 if cells[-1][0] else -2
            cells[lead] = (cells[lead][0] + char, pen)
    return cells


def _skip(cells: list[Cell], pen: Pen) -> str:
    """Move past unchanged cells. For a few, writing them again is shorter than a jump."""
    if len(cells) < 4 and all(own is pen and text.isascii() and text for text, own in cells):
        return "".join(text for text, _ in cells)
    return f"\x1b[{len(cells)}C"


@lru_cache(maxsize=1024)
def _blank_alike(one: Pen, other: Pen) -> bool:
    """Whether a space looks the same in both pens."""
    return one == other or (one.background == other.background and not (one.marks_blanks or other.marks_blanks))


@lru_cache(maxsize=1024)
def _change_pen(old: Pen, new: Pen) -> str:
    """Return the sequence that changes from one pen to another."""
    codes: list[str] = []
    if old.attributes != new.attributes:
        if old.attributes:
            # Attributes are turned off by a reset, which clears the colours too.
            codes.append("0")
            old = Pen()
        codes += new.attributes
    if new.foreground != old.foreground:
        codes.append(new.foreground)
    if new.background != old.background:
        codes.append(new.background)
    return f"\x1b[{';'.join(codes)}m" if codes else ""


@lru_cache(maxsize=1024)
def _cells_of_style(style: Style | None, colours: ColorSystem) -> _CellsOfPen:
    return _CellsOfPen(_pen(style, colours))


def _pen(style: Style | None, colours: ColorSystem) -> Pen:
    def codes(colour: Color | None, *, is_foreground: bool) -> str:
        return ";".join((colour or Color.default()).downgrade(colours).get_ansi_codes(is_foreground))

    style = style or Style()
    attributes = tuple(code for name, code in _ATTRIBUTE_CODES.items() if getattr(style, name))
    return Pen(attributes, codes(style.color, is_foreground=True), codes(style.bgcolor, is_foreground=False))
