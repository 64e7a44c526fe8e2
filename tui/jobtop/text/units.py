"""Parses and formats durations, sizes, numbers and times."""

import re
from collections.abc import Mapping
from datetime import datetime, time, timedelta

_QUANTITY = r"([0-9]+\.?[0-9]*|\.[0-9]+)\s*([a-zµ%/]*)"
_TWO_UNITS = r"([0-9]+[wdhm])([0-9]+[dhms])"
_MOMENT = r"(?a)(?:(\d{4}-\d\d-\d\d)(?:[t ](?=\d)|$))?(?:(\d\d?):(\d\d)(?::(\d\d))?)?"
_SECONDS_IN = {"": 1, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "min": 60} | {
    spelling: seconds
    for unit, seconds in {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 604800}.items()
    for spelling in (unit[0], unit, f"{unit}s")
}
_BYTES_IN = {
    prefix + suffix: 1024**power
    for power, prefix in enumerate(["", "k", "m", "g", "t", "p"])
    for suffix in ("", "b", "ib")
}
_ONES_IN = {"": 1, "%": 1, "k": 1e3, "m": 1e6}


def parse_duration(text: str) -> float:
    """Return the seconds in a text such as 250ms, 5m or 1h30m, or raise ValueError. A bare number is seconds."""
    found = re.fullmatch(_TWO_UNITS, text.strip().lower())
    amounts = found.groups() if found else [text]
    return sum(_parse(amount, _SECONDS_IN, "a duration such as 250ms, 10s or 5m") for amount in amounts)


def parse_size(text: str) -> float:
    """Return the bytes in a text such as 512M or 4GiB, in powers of 1,024, or raise ValueError."""
    return _parse(text, _BYTES_IN, "a size such as 512M or 4G")


def parse_number(text: str) -> float:
    """Return the number in a text such as 12, 80% or 1.5k, or raise ValueError."""
    return _parse(text, _ONES_IN, "a number")


def parse_period(text: str, now: float) -> tuple[float, float]:
    """Return the start and end of the local second, minute or day that a text names, or raise ValueError.

    A time without a date is the one nearest to `now`, as it is in `format_time`.
    """
    found = re.fullmatch(_MOMENT, text.strip().lower())
    try:
        if found is None or not found[0]:
            raise ValueError
        day, hour, minute, second = found.groups()
        of_day = time(int(hour or 0), int(minute or 0), int(second or 0))
        length = timedelta(seconds=1 if second else 60) if hour else timedelta(days=1)
        if day:
            days = [datetime.fromisoformat(day)]
        else:
            days = [datetime.fromtimestamp(now) + timedelta(offset) for offset in (-1, 0, 1)]
        start = min((datetime.combine(each, of_day) for each in days), key=lambda each: abs(each.timestamp() - now))
        return start.timestamp(), (start + length).timestamp()
    except (ValueError, OverflowError, OSError):
        raise ValueError("expected a time such as 14:05 or 2026-03-01; or use a duration, such as time>1h") from None


def _parse(text: str, scales: Mapping[str, float], expected: str) -> float:
    found = re.fullmatch(_QUANTITY, text.strip().lower())
    if found is None or found[2] not in scales or len(found[1]) > 20:
        raise ValueError(f"expected {expected}, got {text[:40]!r}")
    return round(float(found[1]) * scales[found[2]], 9)


def format_duration(seconds: float) -> str:
    """Format a measured duration, such as `41 ms`, `6.2 s` or `1m05s`."""
    if seconds == 0:
        return "0 s"
    if seconds < 0.00995:
        return f"{seconds * 1000:.1f} ms" if seconds >= 0.0001 else "<0.1 ms"
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m{rest:02}s" if minutes < 60 else format_age(round(seconds))


def format_age(seconds: float) -> str:
    """Format a time that is still running. Past a minute it changes once a minute, which keeps the screen still."""
    minutes, hours, days = int(seconds // 60), int(seconds // 3600), int(seconds // 86400)
    if days:
        return f"{days:,}d{hours % 24:02}h"
    if hours:
        return f"{hours}h{minutes % 60:02}m"
    return f"{minutes}m" if minutes else f"{int(seconds)}s"


def format_size(size_bytes: float) -> str:
    """Format in powers of 1,024, as top and Slurm do."""
    for suffix in "BKMGTP":
        if size_bytes < 999.5:
            return f"{size_bytes:.{0 if suffix == 'B' or size_bytes >= 99.95 else 1}f}{suffix}"
        size_bytes /= 1024
    return f"{size_bytes:.1f}E"


def format_number(number: float) -> str:
    """Format a number with thousands separators, and with few decimals or none."""
    if number == int(number):
        return f"{int(number):,}"
    return f"{number:,.2f}".rstrip("0").rstrip(".") if abs(number) >= 1 else f"{number:.3g}"


def format_percent(percent: float) -> str:
    """Format a percentage to one decimal."""
    return f"{percent:.1f}%"


def format_iso_time(epoch_s: float) -> str:
    """Format as ISO 8601 in local time with its offset, to the millisecond if it is not a whole second."""
    try:
        moment = datetime.fromtimestamp(epoch_s).astimezone()
    except (OverflowError, OSError, ValueError):
        return f"{epoch_s:.3g}"
    return moment.isoformat(timespec="milliseconds" if moment.microsecond else "seconds")


def format_time(epoch_s: float, now: float | None = None) -> str:
    """Format in local time: in full, or, given `now`, as briefly as stays clear."""
    try:
        moment = datetime.fromtimestamp(epoch_s)
        is_dateless = now is not None and _is_clear_without_date(moment, abs(now - epoch_s), now)
    except (OverflowError, OSError, ValueError):
        return f"{epoch_s:.3g}"
    if now is None:
        return f"{moment:%Y-%m-%d %H:%M:%S}"
    if is_dateless:
        return f"{moment:%H:%M:%S}"
    return f"{moment:%b %d %H:%M}" if abs(now - epoch_s) < 180 * 86400 else f"{moment:%Y-%m-%d}"


def _is_clear_without_date(moment: datetime, distance_s: float, now: float) -> bool:
    # Just across midnight, the seconds say more than the date.
    return distance_s < 3600 or (distance_s < 12 * 3600 and datetime.fromtimestamp(now).day == moment.day)
