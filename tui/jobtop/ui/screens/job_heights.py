"""How the lines of a job's screen are shared between its panes."""

from collections.abc import Mapping
from typing import TypeVar

from jobtop.ui.widgets.border import TITLE_ONLY

_SMALLEST = 5
"""A pane with fewer lines than this, and than it wants, is not worth opening."""
_COMFORTABLE = 7

K = TypeVar("K")


def share_lines(wanted: Mapping[K, int], lines: int) -> dict[K, int]:
    """Divide all of `lines` between panes, which are given in order of importance with the lines that each could fill.

    The first two always open. Another shows only its title until those have enough. The rest is shared evenly.
    """
    heights = dict.fromkeys(wanted, TITLE_ONLY)
    opened = [pane for pane in wanted if wanted[pane] > TITLE_ONLY]

    def grow(panes: list[K], most: int) -> None:
        while growing := [pane for pane in panes if heights[pane] < min(most, wanted[pane])]:
            if sum(heights.values()) >= lines:
                return
            heights[min(growing, key=heights.__getitem__)] += 1

    shown = opened[:2]
    grow(shown, _COMFORTABLE)
    for pane in opened[2:]:
        if lines - sum(heights.values()) >= min(_SMALLEST, wanted[pane]) - TITLE_ONLY:
            grow([pane], _SMALLEST)
            shown.append(pane)
    grow(shown, lines)
    heights[next(iter(shown or wanted))] += max(0, lines - sum(heights.values()))
    return heights
