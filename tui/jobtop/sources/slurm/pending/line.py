"""A job's place among those that wait for the same partition."""

from collections.abc import Iterable
from typing import NamedTuple

from jobtop.sources.slurm.field_parsers import parse_int, parse_task_ranges
from jobtop.sources.slurm.pending_reasons import IN_LINE
from jobtop.sources.slurm.records import LineRecord

PRIORITY_PARTS = {
    "A": "time waited",
    "F": "fair share",
    "J": "job size",
    "P": "partition",
    "Q": "QOS",
    "B": "account",
    "S": "the site's own factor",
}
"""By the letter in sprio's format."""


class Place(NamedTuple):
    """Where a job stands in one partition's line."""

    partition: str
    position: int
    """From 1. Each waiting task of an array counts."""
    priority: int
    ahead: LineRecord | None
    """The job just before it."""
    is_front_seen: bool
    """Whether the first in this line waits for resources. If it waits for others, those may be hidden."""


class Line:
    """The jobs that only wait for their turn, in the scheduler's order. A later, smaller job may still pass others."""

    def __init__(self, records: Iterable[LineRecord]) -> None:
        self._places: dict[str, Place] = {}
        last: dict[str, tuple[LineRecord | None, int]] = {}
        first: dict[str, LineRecord] = {}
        waiting = [record for record in records if record.reason in IN_LINE]
        for record in sorted(waiting, key=lambda each: (-_priority(each), parse_int(each.raw_id) or 0)):
            for partition in record.partition.split(","):
                ahead, count = last.get(partition, (None, 0))
                last[partition] = record, count + (sum(map(len, parse_task_ranges(record.tasks) or ())) or 1)
                is_front_seen = first.setdefault(partition, record).reason == "Resources"
                best = self._places.get(record.raw_id)
                if best is None or count < best.position - 1:
                    self._places[record.raw_id] = Place(partition, count + 1, _priority(record), ahead, is_front_seen)

    def place_of(self, raw_id: str) -> Place | None:
        """Return a job's best place in any of its partitions."""
        return self._places.get(raw_id)


def parse_priority_parts(output: str) -> dict[tuple[str, str], list[float]]:
    """Parse sprio's output into the weighted `PRIORITY_PARTS` of each job, by its raw id and partition."""
    rows = (line.strip().split("|") for line in output.splitlines())
    whole = (row for row in rows if len(row) == len(PRIORITY_PARTS) + 2)
    return {(job, partition): [parse_int(part.strip()) or 0 for part in parts] for job, partition, *parts in whole}


def describe_place(raw_id: str, place: Place, parts: dict[tuple[str, str], list[float]] | None) -> str:
    """Say where a job is in line, and why the one before it is ahead."""
    if place.ahead is None:
        return f"first in line; what it needs in {place.partition} is in use"
    text, theirs = f"about {_ordinal(place.position)} in line", _priority(place.ahead)
    if theirs == place.priority:
        return f"{text}; the job before it in {place.partition} has the same priority, and came first"
    text += f"; its priority in {place.partition} is {place.priority:,}, against {theirs:,} for the job before it"
    own, other = ((parts or {}).get((each, place.partition)) for each in (raw_id, place.ahead.raw_id))
    if own and other:
        lead, name = max(zip((b - a for a, b in zip(own, other, strict=True)), PRIORITY_PARTS.values(), strict=True))
        if 2 * lead >= theirs - place.priority:
            text += f", which leads on {name}"
    return text


def _priority(record: LineRecord) -> int:
    return parse_int(record.priority) or 0


def _ordinal(number: int) -> str:
    suffix = "th" if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number:,}{suffix}"
