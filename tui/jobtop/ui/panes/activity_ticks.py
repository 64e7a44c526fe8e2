"""The round times of day, or the dates, that label a long chart's axis."""

from collections.abc import Iterator
from datetime import datetime, timedelta

_INTERVALS = (
    *(timedelta(minutes=minutes) for minutes in (1, 2, 5, 10, 15, 30)),
    *(timedelta(hours=hours) for hours in (1, 2, 3, 4, 6, 12)),
    *(timedelta(days=days) for days in (1, 2, 4, 7, 14)),
)
_ORIGIN = datetime(2001, 1, 1)
"""A Monday's midnight, from which the intervals are counted."""
_NARROW_COLUMNS = 40
_DAY = timedelta(days=1)


def ticks(start: float, end: float, columns: int) -> Iterator[tuple[float, str]]:
    """Yield each label that there is room for, in local time, after how far along the axis it is from 0 to 1."""
    try:
        first, last = datetime.fromtimestamp(start), datetime.fromtimestamp(end)
    except (OverflowError, OSError, ValueError):
        return
    has_dates = last - first > _DAY
    label_columns = (6 if columns < _NARROW_COLUMNS else 9) + has_dates
    shortest = timedelta(seconds=(end - start) * label_columns / columns)
    interval = next((each for each in _INTERVALS if each >= shortest), _INTERVALS[-1])
    tick = first - (first - _ORIGIN) % interval
    while tick <= last:
        is_date = has_dates and not (tick.hour or tick.minute)
        yield (tick.timestamp() - start) / (end - start), f"{tick:%b %d}" if is_date else f"{tick:%H:%M}"
        tick += interval
