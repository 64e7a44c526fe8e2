"""Parses the lines of `or.mon`, which DUCC's exchange monitor, Xmon, writes."""

import re
from datetime import datetime, tzinfo
from functools import lru_cache
from typing import NamedTuple

from jobtop.sources.ducc.field_parsers import local_time_to_epochs

_PREFIX = re.compile(
    r"\s*(?P<minute>\d\d? +\S+ +\d{4} +\d\d:\d\d):(?P<second>\d\d)[,.](?P<ms>\d{3})"
    r"\s+(?P<level>\w+)\s+(?P<logger>\S+)\s+-\s+(?P<message>.*)",
    re.ASCII,
)
_EXCHANGE = re.compile(
    r"\w+\s+\S+\s+seq:(?P<seq>\d{1,18}|null)\s+life:(?P<life>start|ended|error|timer)\s+event:(?P<name>\S+)(?P<rest>.*)",
    re.ASCII | re.IGNORECASE,
)
_ELAPSED = re.compile(r"elapsed:(\d{1,15})", re.ASCII | re.IGNORECASE)
_MONTHS = (
    "jan ene gen",
    "feb fév fev",
    "mar mär mrz mrt",
    "apr avr abr",
    "may mai mag mei",
    "jun juin giu",
    "jul juil lug",
    "aug aoû ago",
    "sep set",
    "oct okt ott out",
    "nov",
    "dec dez déc dic",
)
"""How the months' names begin in English, German, French, Spanish, Italian, Portuguese and Dutch."""
_SAME_PASS_S = 60
"""A line may be stamped a little before the one above it without the clocks having gone back."""


class XmonLine(NamedTuple):
    """One of Xmon's lines, parsed."""

    ts: float
    level: str
    life: str
    """`start`, `ended`, `error` or `timer`; or `fault` when Xmon itself failed."""
    seq: int | None = None
    name: str | None = None
    details: str = ""
    elapsed_s: float | None = None


def has_log_prefix(text: str) -> bool:
    """Return whether the line starts an entry of any of DUCC's loggers."""
    return _PREFIX.match(text) is not None


def parse_xmon_line(text: str, zone: tzinfo | None, latest: float) -> XmonLine | None:
    """Parse one of Xmon's lines. Return None for any other, and raise ValueError for one that is malformed.

    `latest` is the time of the line before, which decides a time in the hour that comes twice.
    """
    prefix = _PREFIX.match(text)
    if prefix is None or not prefix["logger"].lower().endswith("xmon"):
        return None
    first, second = _parse_minute(prefix["minute"], zone)
    within_s = int(prefix["second"]) + int(prefix["ms"]) / 1000
    ts = within_s + (first if first + within_s > latest - _SAME_PASS_S else second)
    level, message = prefix["level"].upper(), prefix["message"]
    found = _EXCHANGE.match(message)
    if found is None:
        if level != "ERROR" or "seq:" in message.lower():
            raise ValueError("expected seq:N life:Start|Ended|Error|Timer event:NAME")
        return XmonLine(ts, level, "fault", details=" ".join(message.split()[2:]))
    details = " ".join(found["rest"].split())
    elapsed = _ELAPSED.fullmatch(details)
    return XmonLine(
        ts=ts,
        level=level,
        life=found["life"].lower(),
        seq=int(found["seq"]) if found["seq"].isdigit() else None,
        name=None if found["name"].lower() == "null" else found["name"],
        details="" if elapsed else details,
        elapsed_s=int(elapsed[1]) / 1000 if elapsed else None,
    )


@lru_cache(maxsize=16)
def _parse_minute(text: str, zone: tzinfo | None) -> tuple[float, float]:
    day, month, year, clock = text.lower().split()
    numbers = (n for n, names in enumerate(_MONTHS, 1) if month.startswith(tuple(names.split())) or month == str(n))
    if (number := next(numbers, None)) is None:
        raise ValueError(f"unknown month {month[:20]!r}; run DUCC in English or another West European language")
    try:
        return local_time_to_epochs(datetime(int(year), number, int(day), int(clock[:2]), int(clock[3:])), zone)
    except (ValueError, OverflowError, OSError):
        raise ValueError("no such date or time") from None
