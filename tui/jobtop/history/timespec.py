"""Parses a time as the user types it, such as `14:05` or `-10m`."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, time, timedelta

from jobtop.protocol.events import MAX_EPOCH_S
from jobtop.text.units import parse_duration

TimeSpec = Callable[[float, float], float]
"""Gives epoch seconds, once the start and the end of the history are known."""

_TIME_OF_DAY = r"([0-9]{1,2})(:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?)?)"
_EPOCH = r"[0-9]{1,20}(\.[0-9]*)?"
_SHORT_NUMBER = r"[0-9]{1,8}(\.[0-9]*)?"
_DAY_S = 86400


def parse_time_spec(text: str) -> TimeSpec:
    """Parse a time of day, a duration back from the end, an ISO date or epoch seconds; or raise ValueError."""
    text = text.strip().upper()
    if re.fullmatch(_EPOCH, text) and float(text) > MAX_EPOCH_S:
        raise ValueError(f"{text} looks like milliseconds; expected epoch seconds")
    try:
        if text.startswith("-"):
            back_s = parse_duration(text[1:])
            return lambda start, end: end - back_s
        if found := re.fullmatch(_TIME_OF_DAY, text):
            of_day = time.fromisoformat(found[1].zfill(2) + found[2])
            return lambda start, end: _nearest(of_day, start, end)
        exact = float(text) if re.fullmatch(_EPOCH, text) else datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        raise ValueError("expected a time such as 14:05, -10m, 2026-03-01T14:05:00Z or epoch seconds") from None
    return lambda start, end: exact


def parse_since(text: str, now: float) -> float:
    """Return the time that a duration before now, or any form of `parse_time_spec`, stands for; or raise ValueError."""
    if re.fullmatch(_SHORT_NUMBER, text.strip()):
        raise ValueError(f"{text} needs a unit, as in 24h or 7d")
    with suppress(ValueError):
        if not re.fullmatch(_EPOCH, text.strip()):
            return max(0, now - parse_duration(text))
    try:
        moment = parse_time_spec(text)(now - _DAY_S, now)
    except ValueError as error:
        raise ValueError(str(error).replace("such as", "such as 24h, 7d,")) from None
    if moment > now:
        raise ValueError(f"{text} is in the future")
    return max(0, moment)


def _nearest(of_day: time, start: float, end: float) -> float:
    """Choose the day: the last on which that time is within the history, else the one on which it is closest."""
    last_day = datetime.fromtimestamp(end).date()
    moments = [datetime.combine(last_day + timedelta(days), of_day).timestamp() for days in (1, 0, -1)]
    return min(moments, key=lambda moment: max(start - moment, moment - end, 0))
