"""A job's position among those that wait for the same partition."""

from collections.abc import Iterable
from typing import NamedTuple

from jobtop.sources.slurm.field_parsers import parse_int, parse_task_ranges
from jobtop.sources.slurm.pending_reasons import QUEUED_REASONS
from jobtop.sources.slurm.records import PendingRecord

PRIORITY_FACTORS = {
    "A": "time waited",
    "F": "fair share",
    "J": "job size",
    "P": "partition",
    "Q": "QOS",
    "B": "account",
    "S": "the site's own factor",
}
"""The factors that a priority is the sum of, by their letter in sprio's format."""


class QueuePosition(NamedTuple):
    """Where a job stands in one partition's queue."""

    partition: str
    number: int
    """Counted from 1. Each waiting task of an array counts."""
    priority: int
    ahead: PendingRecord | None
    """The job just before it."""
    is_front_seen: bool
    """Whether the first in this queue waits for resources. If it waits for others, those may be hidden."""


class PendingOrder:
    """The jobs that only wait for their turn, in the scheduler's order. A later, smaller job may still pass others."""

    def __init__(self, records: Iterable[PendingRecord]) -> None:
        self._positions: dict[str, QueuePosition] = {}
        last: dict[str, tuple[PendingRecord | None, int]] = {}
        first: dict[str, PendingRecord] = {}
        waiting = [record for record in records if record.reason in QUEUED_REASONS]
        for record in sorted(waiting, key=lambda each: (-_priority(each), parse_int(each.raw_id) or 0)):
            for partition in record.partition.split(","):
                ahead, count = last.get(partition, (None, 0))
                last[partition] = record, count + (sum(map(len, parse_task_ranges(record.tasks) or ())) or 1)
                is_front_seen = first.setdefault(partition, record).reason == "Resources"
                best = self._positions.get(record.raw_id)
                if best is None or count < best.number - 1:
                    self._positions[record.raw_id] = QueuePosition(
                        partition, count + 1, _priority(record), ahead, is_front_seen
                    )

    def position_of(self, raw_id: str) -> QueuePosition | None:
        """Return a job's best position in any of its partitions."""
        return self._positions.get(raw_id)


def parse_priority_factors(output: str) -> dict[tuple[str, str], list[float]]:
    """Parse sprio's output into the weighted `PRIORITY_FACTORS` of each job, by its raw id and partition."""
    rows = (line.strip().split("|") for line in output.splitlines())
    whole = (row for row in rows if len(row) == len(PRIORITY_FACTORS) + 2)
    return {(job, partition): [parse_int(text.strip()) or 0 for text in factors] for job, partition, *factors in whole}


def describe_position(raw_id: str, position: QueuePosition, factors: dict[tuple[str, str], list[float]] | None) -> str:
    """Say where a job is in line, and why the one before it is ahead."""
    if position.ahead is None:
        return f"first in line; what it needs in {position.partition} is in use"
    text, theirs = f"about {_ordinal(position.number)} in line", _priority(position.ahead)
    if theirs == position.priority:
        return f"{text}; the job before it in {position.partition} has the same priority, and came first"
    text += f"; its priority in {position.partition} is {position.priority:,}, against {theirs:,} for the job before it"
    own, other = ((factors or {}).get((each, position.partition)) for each in (raw_id, position.ahead.raw_id))
    if own and other:
        leads = [their_factor - own_factor for own_factor, their_factor in zip(own, other, strict=True)]
        lead, name = max(zip(leads, PRIORITY_FACTORS.values(), strict=True))
        if 2 * lead >= theirs - position.priority:
            text += f", which leads on {name}"
    return text


def _priority(record: PendingRecord) -> int:
    return parse_int(record.priority) or 0


def _ordinal(number: int) -> str:
    suffix = "th" if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number:,}{suffix}"
