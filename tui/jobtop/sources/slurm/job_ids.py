"""Job ids such as `7`, `7_3` and `7+1`, and the job number that each begins with."""

import re
from collections.abc import Collection, Iterable

from jobtop.sources.slurm.records import JobRecord

_NAME = re.compile(r"(?P<number>[1-9][0-9]{0,9})(?:[_+][0-9]{1,10})?")
_LARGEST_NUMBER = 2**31 - 1


def job_number(job_id: str) -> str:
    """Return the number that an array's tasks, or a heterogeneous job's components, have in common."""
    return job_id.partition("_")[0].partition("+")[0]


def numbers_by_name(names: Iterable[str]) -> dict[str, str]:
    """Return, for each name that could be a Slurm job's, the number to ask for. Only these reach a command line."""
    matches = (_NAME.fullmatch(name) for name in names)
    return {found.string: found["number"] for found in matches if found and int(found["number"]) <= _LARGEST_NUMBER}


def records_with_numbers(records: Iterable[JobRecord], numbers: Collection[str]) -> list[JobRecord]:
    """Return the records that `squeue --jobs` would list for these job numbers."""
    return [job for job in records if job.has_id_in(numbers)]


def numbers_of(records: Iterable[JobRecord]) -> set[str]:
    """Return every number by which `squeue --jobs` would list any of the records."""
    return {number for job in records for number in (job.raw_id, job.array_id, job.het_id)}
