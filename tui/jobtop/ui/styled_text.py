"""Lines of text in which each span names its role. The palette turns roles into colours."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter

from rich.cells import cell_len, chop_cells, set_cell_size

Span = tuple[str, str]
"""Text that is safe to show, and its role."""
Line = list[Span]


def text_width(text: str) -> int:
    """Return how many terminal cells a text fills. The test for ASCII is there for speed."""
    return len(text) if text.isascii() else cell_len(text)


def line_width(line: Iterable[Span]) -> int:
    """Return how many terminal cells a line fills."""
    return text_width("".join([text for text, _ in line]))


def merge_spans(spans: Iterable[Span]) -> Line:
    """Join neighbours of the same role."""
    return [("".join([text for text, _ in run]), role) for role, run in groupby(spans, itemgetter(1))]


def shorten(text: str, width: int) -> str:
    """Cut a text to a width, with an ellipsis if anything was cut."""
    if text_width(text) <= width:
        return text
    return set_cell_size(text, width - 1) + "…" if width > 0 else ""


def pad(text: str, width: int, *, right: bool = False) -> str:
    """Make a text exactly this wide, aligned left or right."""
    text = shorten(text, width)
    space = " " * (width - text_width(text))
    return space + text if right else text + space


def clip(line: Line, width: int) -> Line:
    """Cut a line to a width, with an ellipsis if anything was cut."""
    if line_width(line) <= width:
        return line
    clipped: Line = []
    for text, role in line:
        if text_width(text) >= width:
            return [*clipped, (shorten(text + " ", width), role)]
        clipped.append((text, role))
        width -= text_width(text)
    return clipped


def fill(line: Line, width: int, role: str = "text") -> Line:
    """Make a line exactly this wide."""
    spare = width - line_width(line)
    return clip(line, width) if spare <= 0 else [*line, (" " * spare, role)]


def justify(left: Line, right: Line, width: int, filler: Span = (" ", "text")) -> Line:
    """Put one line at each edge. The right one is the first to be cut."""
    left = clip(left, width)
    right = clip(right, width - line_width(left))
    return [*left, (filler[0] * (width - line_width(left) - line_width(right)), filler[1]), *right]


def join_lines(pieces: Iterable[Line], separator: Span = (" · ", "muted")) -> Line:
    """Join pieces into one line with a separator, leaving out the empty ones."""
    line: Line = []
    for piece in filter(None, pieces):
        line += [separator, *piece] if line else piece
    return line


def flow(pieces: Iterable[Line], width: int, gap: int = 2) -> Iterator[Line]:
    """Lay pieces side by side, starting a new line where one does not fit."""
    line: Line = []
    for piece in pieces:
        if line and line_width(line) + gap + line_width(piece) > width:
            yield line
            line = []
        line += [(" " * gap, "text"), *piece] if line else piece
    if line:
        yield line


def wrap(text: str, width: int) -> list[str]:
    """Break a text into lines at spaces, and within any word that is too long for one."""
    width = max(2, width)
    words = ([(piece, "")] for word in text.split(" ") for piece in chop_cells(word, width) or [""])
    return ["".join(piece for piece, _ in line) for line in flow(words, width, 1)]


def wrap_within(texts: Sequence[str], width: int, lines: int) -> list[list[str]]:
    """Give each text one line, and wrap the first ones onto any of `lines` that are to spare."""
    spare, wrapped = max(0, lines - len(texts)), []
    for text in texts:
        pieces = wrap(text, width)
        pieces[spare:] = filter(None, [" ".join(pieces[spare:])])
        spare -= len(pieces) - 1
        wrapped.append(pieces)
    return wrapped


def centre_lines(lines: list[Line], width: int, height: int) -> list[Line]:
    """Place lines in the middle of an area."""
    above: list[Line] = [[]] * max(0, (height - len(lines)) // 2)
    return above + [[(" " * max(0, (width - line_width(line)) // 2), "text"), *line] for line in lines]


def meter(share: float, width: int, role: str) -> Line:
    """Draw a bar that is filled to a share between 0 and 1."""
    filled = round(min(1, max(0, share)) * width)
    return [("━" * filled, role), ("─" * (width - filled), "frame")]


def section_rule(title: str, width: int) -> Line:
    """Draw a horizontal line that starts with a title."""
    return justify([("─ ", "frame"), (f"{title} ", "muted")], [], width, ("─", "frame"))
