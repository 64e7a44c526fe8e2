"""The period that the activity chart covers, and its steps."""

from math import ceil, floor

from msgspec import Struct

from jobtop.model.activity import HISTORY_MINUTES, HISTORY_S

MINUTE_S, HOUR_S, DAY_S = 60, 3600, 86400
SPANS_S = (HISTORY_S, *(hours * HOUR_S for hours in (1, 3, 6, 12, 24)), *(days * DAY_S for days in (2, 7, 30)))
_EARLY_SPANS_S = (180, 360, HISTORY_S)
"""In a session's first minutes the chart covers less time, so that it is not nearly all blank."""
_LONGEST_STEP_SHARE = 0.05
"""Of a span, on a narrow chart. The last step reaches into the future, and so the past has up to that much less."""
_MIN_POINTS = 6


class TimeRange(Struct, frozen=True):
    """The steps of a chart."""

    starts: range
    unit_s: int
    """Whether the figures come from the sums for each second, minute or hour."""
    is_latest: bool = True
    """Whether it ends with the newest data, and was not moved back."""

    @property
    def span_s(self) -> int:
        """Its length."""
        return self.starts.stop - self.starts.start

    @property
    def is_long(self) -> bool:
        """Whether it shows all that is known, whichever moment is on screen. A short one ends at that moment."""
        return self.unit_s > 1

    def index_of(self, moment: float) -> int | None:
        """Return the step that holds a moment. A moment after the latest step belongs to that."""
        index = int((moment - self.starts.start) // self.starts.step)
        if self.is_latest:
            index = min(index, len(self.starts) - 1)
        return index if 0 <= index < len(self.starts) else None


def span_for(known_s: float) -> int:
    """Return the shortest span that shows so much of the past, or else the longest."""
    return next((span_s for span_s in SPANS_S if known_s <= span_s * (1 - _LONGEST_STEP_SHARE)), SPANS_S[-1])


def format_span(span_s: int) -> str:
    """Format a span or a step, as in `15m`, `24h` or `7d`."""
    if span_s > DAY_S and span_s % DAY_S == 0:
        return f"{span_s // DAY_S}d"
    return f"{span_s // MINUTE_S}m" if span_s % HOUR_S else f"{span_s // HOUR_S}h"


def short_range(now: float, known_s: float, columns: int) -> TimeRange:
    """Return the last whole steps of up to 15 minutes. They are aligned to the clock, and so still in between."""
    span_s = next((span_s for span_s in _EARLY_SPANS_S if known_s <= span_s), HISTORY_S)
    step_s = _step_of(span_s, columns, 1)
    end = floor(now) // step_s * step_s
    return TimeRange(range(end - span_s, end, step_s), 1)


def long_range(now: float, span_s: int, columns: int, centre: float | None = None) -> TimeRange:
    """Return the steps up to the one that holds `now`, or those around `centre` if that ends earlier."""
    until = now if centre is None else min(now, centre + span_s / 2)
    unit_s = MINUTE_S if now - until + span_s <= HISTORY_MINUTES * MINUTE_S else HOUR_S
    span_s = max(span_s, _MIN_POINTS * unit_s)
    step_s = _step_of(span_s, columns, unit_s)
    end = ceil((now if centre is None else min(now, centre + span_s / 2)) / step_s) * step_s
    return TimeRange(range(end - span_s, end, step_s), unit_s, is_latest=end >= now)


def _step_of(span_s: int, columns: int, unit_s: int) -> int:
    """Return the shortest step of whole units that divides a span evenly, and gives no more points than columns."""
    shortest = ceil(span_s / columns / unit_s) * unit_s
    return next(step_s for step_s in range(shortest, span_s + 1, unit_s) if span_s % step_s == 0)
