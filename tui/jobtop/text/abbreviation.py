"""Shortens names so that they can still be told apart, by leaving out what they have in common."""

import re
from bisect import bisect
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from os.path import commonprefix

from rich.cells import cell_len, set_cell_size

_WORD = re.compile(r"[^\W_]+")
_WORD_CHARS = 8
"""The most that is kept of a word for the sake of one difference, as of a hash."""
_SHORT_WORD_CHARS = 2
"""A word this short, such as the 1 of `seed-1`, says little without the one before."""
_LONGEST_NAME = 400
"""The length past which a name is simply cut off."""


def abbreviate(names: Sequence[str], width: int) -> Sequence[str]:
    """Cut each name to a width. It keeps the places where it first differs from each of the others, if they fit."""
    if all(len(name) <= width and name.isascii() for name in names):
        return names
    return _abbreviate_all(tuple(name[:_LONGEST_NAME] for name in names), width)


@lru_cache(maxsize=32)
def _abbreviate_all(names: tuple[str, ...], width: int) -> list[str]:
    differences = _differences(sorted(set(names)))
    return [name if cell_len(name) <= width else _cut(name, differences[name], width) for name in names]


def _differences(ordered: Sequence[str]) -> dict[str, frozenset[int]]:
    """Return, for each of some sorted names, the positions at which it first differs from another."""
    found = dict.fromkeys(ordered, frozenset[int]())
    for names in (ordered, ordered[::-1]):
        positions = frozenset[int]()
        for previous, name in pairwise(names):
            shared = len(commonprefix([previous, name]))  # noqa: RUF071
            positions = frozenset({shared, *(position for position in positions if position < shared)})
            found[name] |= positions
    return found


@lru_cache(maxsize=1024)
def _cut(name: str, differences: frozenset[int], width: int) -> str:
    if "/" not in name and max(differences, default=0) < _WORD_CHARS // 2 < width:
        return set_cell_size(name, width - 1) + "…"  # The usual case, and far quicker.
    kept: set[int] = set()
    for wanted in _runs_by_priority(name, differences):
        kept.update(_as_many_as_fit(name, kept, [position for position in wanted if position not in kept], width))
    return _with_only(name, kept)


def _as_many_as_fit(name: str, kept: set[int], wanted: Sequence[int], width: int) -> Sequence[int]:
    def width_with(last: int) -> int:
        return cell_len(_with_only(name, [*kept, *wanted[: last + 1]]))

    return wanted[: bisect(range(min(width, len(wanted))), width, key=width_with)]


def _runs_by_priority(name: str, differences: frozenset[int]) -> Iterator[Sequence[int]]:
    """Yield runs of positions in a name, those most worth keeping first."""
    # What follows the last slash is a name's own part, even if there is no other name to compare it with.
    own_part = {name.rfind("/") + 1} if "/" in name[:-1] and "//" not in name else set()
    places = sorted({min(position, len(name) - 1) for position in differences} | own_part, reverse=True)
    words = [range(*found.span()) for found in _WORD.finditer(name)]
    yield from ([place] for place in places)
    context = []
    for place in places:
        index = next((index for index, word in enumerate(words) if place < word.stop), len(words))
        word = words[index] if index < len(words) else range(place, len(name))
        start = min(place, word.start if len(word) <= _WORD_CHARS else max(word.start, place - _WORD_CHARS // 2))
        yield range(place, start - 1, -1)
        yield range(place, min(word.stop, start + _WORD_CHARS))
        if len(word) <= _SHORT_WORD_CHARS and index:
            context.append(range(place, max(words[index - 1].start, place - _WORD_CHARS) - 1, -1))
    yield from context
    yield from (range(place, len(name)) for place in places)
    yield range(len(name))


def _with_only(name: str, kept: Iterable[int]) -> str:
    """Return these characters of a name, with an ellipsis for each gap of more than one."""
    pieces, end = [], 0
    for position in (*sorted(kept), len(name)):
        pieces.append("…" + name[position : position + 1] if position > end + 1 else name[end : position + 1])
        end = position + 1
    return "".join(pieces)
