"""Parses the values in Slurm's output. Whatever is not a value, such as N/A or UNLIMITED, parses as None."""

import re
from functools import lru_cache

MIB = 2**20
MAX_LISTED_NODES = 100_000
_DURATION = re.compile(r"(?:([0-9]{1,7})-)?(?:([0-9]{1,9}):)?([0-9]{1,9}):([0-9]{2})(\.[0-9]+)?")
_SIZE = re.compile(r"([0-9]{1,18}(?:\.[0-9]+)?)([KMGTP]?)")
_SIZE_SUFFIXES = {"": 1, "K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40, "P": 2**50}
_TASK_SPAN = re.compile(r"([0-9]{1,10})(?:-([0-9]{1,10})(?::([1-9][0-9]{0,9}))?)?")


def parse_int(text: str) -> int | None:
    """Parse a count, or a time in epoch seconds."""
    return int(text) if text.isascii() and text.isdigit() and len(text) < 19 else None


def parse_duration_s(text: str) -> int | None:
    """Parse `[DAYS-][HOURS:]MINUTES:SECONDS` into whole seconds."""
    found = _DURATION.fullmatch(text)
    if found is None:
        return None
    days, hours, minutes, seconds = (int(digits or 0) for digits in found.groups()[:4])
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def parse_size(text: str) -> int | None:
    """Parse a number with an optional suffix for a power of 1,024, such as `1.50G`."""
    found = _SIZE.fullmatch(text)
    return round(float(found[1]) * _SIZE_SUFFIXES[found[2]]) if found else None


def parse_tres(text: str) -> dict[str, str]:
    """Parse a list of trackable resources (TRES), such as `cpu=4,mem=400M`, into amounts by name."""
    entries = (entry.partition("=") for entry in text.split(","))
    return {name: amount for name, _, amount in entries}


def parse_exit(text: str) -> str | None:
    """Return an exit code or `signal N`, from `CODE:SIGNAL` or the wait status that Slurm printed before 23.02."""
    if (status := parse_int(text)) is not None:
        text = f"{status >> 8 & 0xFF}:{status & 0x7F}"
    code, _, signal = text.partition(":")
    if parse_int(code) is None or parse_int(signal) is None:
        return None
    return code if signal == "0" else f"signal {signal}"


def describe_exit(status: str) -> str:
    """Return what `parse_exit` gave as words for a sentence: `exit 3` or `signal 11`."""
    return f"exit {status}" if status.isdigit() else status


def parse_task_ranges(text: str) -> list[range] | None:
    """Parse an array's task numbers, such as `4-20:4,31%2`."""
    spans = [_TASK_SPAN.fullmatch(span) for span in text.partition("%")[0].split(",")]
    ranges = [range(int(span[1]), int(span[2] or span[1]) + 1, int(span[3] or 1)) for span in spans if span]
    return ranges if all(spans) else None


def parse_node_list(text: str) -> tuple[str, ...] | None:
    """Expand a list such as `n[01-04],g01`."""
    if text in ("", "(null)", "n/a", "N/A"):
        return None
    return _expand_ranges(text) if "[" in text else tuple(text.split(","))


@lru_cache(maxsize=256)
def _expand_ranges(text: str) -> tuple[str, ...] | None:
    from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException

    try:
        names = NodeSet(text, resolver=RESOLVER_NOGROUP)
    except NodeSetException:
        return None
    return tuple(names) if len(names) <= MAX_LISTED_NODES else None
