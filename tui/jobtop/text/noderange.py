"""Node names as ranges, such as gpu[001-064]."""

import re
from collections.abc import Iterable
from functools import lru_cache
from math import prod

from jobtop.text.sorting import natural_key

MAX_RANGE_NODES = 20_000
_LAST_NUMBER = re.compile(r"(.*?)([0-9]{1,18})([^0-9]*)", re.DOTALL)
_BRACKETS = re.compile(r"\[([^\]]*)\]")
_SPAN = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18}))?")
_RANGE = re.compile(r"(?:[\w.:/-]|\[[^\[\]]*\])+")


def fold_names(names: Iterable[str]) -> str:
    """Fold each name's last number into ranges that Slurm, pdsh and clush all read.

    ClusterShell's own folding is too slow for every redraw, and reads `!` and `&` in a name as operators.
    """
    numbers_by_pattern: dict[tuple[str, str], list[str]] = {}
    for name in set(names):
        found = _LAST_NUMBER.fullmatch(name)
        prefix, number, suffix = found.groups() if found else (name, "", "")
        numbers_by_pattern.setdefault((prefix, suffix), []).append(number)
    ranges = []
    for (prefix, suffix), numbers in sorted(numbers_by_pattern.items(), key=lambda item: natural_key("".join(item[0]))):
        if "" in numbers:
            numbers.remove("")
            ranges.append(prefix)
        if numbers:
            ranges.append(prefix + (numbers[0] if len(numbers) == 1 else f"[{_spans(numbers)}]") + suffix)
    return ",".join(ranges)


def _spans(numbers: list[str]) -> str:
    """Write numbers as spans such as `1,08-10`. A span keeps the width of its first number."""
    spans: list[list[str]] = []
    for number in sorted(numbers, key=lambda number: (len(number), number)):
        if spans and str(int(spans[-1][-1]) + 1).zfill(len(spans[-1][0])) == number:
            spans[-1][1:] = [number]
        else:
            spans.append([number])
    return ",".join("-".join(span) for span in spans)


def _span_length(span: re.Match[str]) -> int:
    first, last = span.groups()
    return abs(int(last or first) - int(first)) + 1


@lru_cache(maxsize=16)
def expand_range(pattern: str) -> frozenset[str]:
    """Return the names in one range, or raise ValueError."""
    if "[" not in pattern:
        return frozenset({pattern})
    spans = [[_SPAN.fullmatch(span) for span in inside.split(",")] for inside in _BRACKETS.findall(pattern)]
    if not _RANGE.fullmatch(pattern) or not all(map(all, spans)):
        raise ValueError(f"expected a node range such as gpu[01-04], got {pattern[:40]!r}")
    size = prod(sum(_span_length(span) for span in each if span) for each in spans)
    if size > MAX_RANGE_NODES:
        raise ValueError(f"a range may name {MAX_RANGE_NODES:,} nodes at most; try a wildcard such as gpu*")

    from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException

    try:
        return frozenset(NodeSet(pattern, resolver=RESOLVER_NOGROUP))
    except NodeSetException as error:
        raise ValueError(f"bad node range: {error}") from None
