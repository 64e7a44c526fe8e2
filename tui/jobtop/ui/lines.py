"""Lines of text in which each span names its role. The palette turns roles into colours."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter

from rich.cells import cell_len, chop_cells, set_cell_size

Span = tuple[str, str]
"""Text that is safe to show, and its role."""
Line = list[Span]


def text_width(text: str) -> int:
    return len(text) if text.isascii() else cell_len(text)


def line_width(line: Iterable[Span]) -> int:
    return text_width("".join([text for text, _ in line]))


def merge_spans(spans: Iterable[Span]) -> Line:
    """Join neighbours of the same role."""
    return [("".join([text for text, _ in run]), role) for role, run in groupby(spans, itemgetter(1))]


def shorten(text: str, width: int) -> str:
    if text_width(text) <= width:
        return text
    return set_cell_size(text, width - 1) + "…" if width > 0 else ""


def pad(text: str, width: int, *, right: bool = False) -> str:
    text = shorten(text, width)
    space = " " * (width - text_width(text))
    return space + text if right else text + space


def clip(line: Line, width: int) -> Line:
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


def join_lines(parts: Iterable[Line], separator: Span = (" · ", "muted")) -> Line:
    line: Line = []
    for part in filter(None, parts):
        line += [separator, *part] if line else part
    return line


def flow(parts: Iterable[Line], width: int, gap: int = 2) -> Iterator[Line]:
    """Lay parts side by side, starting a new line where one does not fit."""
    line: Line = []
    for part in parts:
        if line and line_width(line) + gap + line_width(part) > width:
            yield line
            line = []
        line += [(" " * gap, "text"), *part] if line else part
    if line:
        yield line


def wrap(text: str, width: int) -> list[str]:
    width = max(2, width)
    words = ([(piece, "")] for word in text.split(" ") for piece in chop_cells(word, width) or [""])
    return ["".join(piece for piece, _ in line) for line in flow(words, width, 1)]


def centre_lines(lines: list[Line], width: int, height: int) -> list[Line]:
    above: list[Line] = [[]] * max(0, (height - len(lines)) // 2)
    return above + [[(" " * max(0, (width - line_width(line)) // 2), "text"), *line] for line in lines]


def meter(share: float, width: int, role: str) -> Line:
    filled = round(min(1, max(0, share)) * width)
    return [("━" * filled, role), ("─" * (width - filled), "frame")]


def section_rule(title: str, width: int) -> Line:
    return justify([("─ ", "frame"), (f"{title} ", "muted")], [], width, ("─", "frame"))
