"""How the dashboard's lines are shared between its three rows of panes."""

from math import ceil
from typing import Any, NamedTuple

from jobtop.ui.panes.base import Pane
from jobtop.ui.panes.table import TablePane
from jobtop.ui.widgets.border import BORDER_LINES, TITLE_ONLY
from jobtop.ui.widgets.scrollable import clamp

SHRINK_AFTER_S = 60
"""How long a pane keeps lines that it has stopped needing, so that rows which come and go move no border."""
_JOBS_SHARE = 0.55
"""Of the lines under the overview, when both tables could fill more than theirs."""
_MIN_TABLE_HEIGHT = 4


class Heights(NamedTuple):
    """A number of lines, borders included, for each row of panes."""

    overview: int
    jobs: int
    logs: int


class SteadyHeights:
    """Follows the heights that the panes want: up at once, and down only after `SHRINK_AFTER_S`."""

    def __init__(self) -> None:
        self._heights = Heights(0, 0, 0)
        self._needed_at = [0.0] * len(self._heights)

    def follow(self, wanted: Heights, now: float) -> Heights:
        """Return the heights to use, given what is wanted at the time `now`."""
        heights = list(self._heights)
        for row, height in enumerate(wanted):
            if height >= heights[row] or now - self._needed_at[row] >= SHRINK_AFTER_S:
                heights[row], self._needed_at[row] = height, now
        self._heights = Heights(*heights)
        return self._heights


def height_wanted_by(pane: Pane[Any], width: int, screen_height: int) -> int:
    """Return the lines that a pane could fill. A table's are rounded up, so that not every new row moves its border."""
    if not isinstance(pane, TablePane):
        return min(pane.wanted_height(width), screen_height)
    if not pane.rows:
        return pane.empty_height(width)
    step = max(2, screen_height // 12)
    return min(step * ceil(len(pane.rows) / step) + pane.HEADER_LINES + pane.FOOTER_LINES + BORDER_LINES, screen_height)


def share_lines(wanted: Heights, lines: int) -> Heights:
    """Divide all of `lines`. Jobs and the logs each have a share, and give up what only the other could fill."""
    overview = clamp(wanted.overview, TITLE_ONLY, lines - 2 * _MIN_TABLE_HEIGHT)
    rest = lines - overview
    jobs = min(ceil(rest * _JOBS_SHARE), rest - _MIN_TABLE_HEIGHT)
    if wanted.logs == TITLE_ONLY or (wanted.jobs > jobs and wanted.logs < rest - jobs):
        jobs = rest - wanted.logs
    elif wanted.jobs == TITLE_ONLY or (wanted.jobs < jobs and wanted.logs > rest - jobs):
        jobs = wanted.jobs
    return Heights(overview, jobs, rest - jobs)
