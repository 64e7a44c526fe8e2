"""The fields that are asked of sacct, and the parser of its output."""

from collections.abc import Collection, Iterator
from typing import Annotated, NamedTuple, TypeVar

from jobtop.errors import SourceError
from jobtop.sources.slurm.field_parsers import parse_int
from jobtop.sources.slurm.records import SEPARATOR, field_names

LATER_FIELDS = frozenset({"SubmitLine", "StdOut", "StdErr", "SLUID"})
"""Fields that the oldest version lacks. One unknown field fails a whole query."""
RECORDS_LATE_S = 60
"""How long after a job's end its record is still expected."""
_UNFINISHED = ("PENDING", "RUNNING", "SUSPENDED", "Unknown")


class ListedRun(NamedTuple):
    """One row of `sacct --allocations`: a run of a job. Such a listing is cheap, and has no usage."""

    id: Annotated[str, "JobID"]
    state: Annotated[str, "State"]
    submitted: Annotated[str, "Submit"]
    ended: Annotated[str, "End"]
    partition: Annotated[str, "Partition"]


class AccountingRecord(NamedTuple):
    """One row of sacct: a run of a job, with what it was given, or one of that run's steps, with what it used."""

    id: Annotated[str, "JobID"]
    raw_id: Annotated[str, "JobIDRaw"]
    state: Annotated[str, "State"]
    exit: Annotated[str, "ExitCode"]
    worst_step_exit: Annotated[str, "DerivedExitCode"]
    submitted: Annotated[str, "Submit"]
    started: Annotated[str, "Start"]
    ended: Annotated[str, "End"]
    elapsed_s: Annotated[str, "ElapsedRaw"]
    time_limit_minutes: Annotated[str, "TimelimitRaw"]
    user: Annotated[str, "User"]
    partition: Annotated[str, "Partition"]
    account: Annotated[str, "Account"]
    nodes: Annotated[str, "NodeList"]
    allocated: Annotated[str, "AllocTRES"]
    requested: Annotated[str, "ReqTRES"]
    task_count: Annotated[str, "NTasks"]
    cpu_time: Annotated[str, "TotalCPU"]
    largest_task_rss: Annotated[str, "MaxRSS"]
    totals_in: Annotated[str, "TRESUsageInTot"]
    admin_comment: Annotated[str, "AdminComment"]
    work_dir: Annotated[str, "WorkDir"]
    name: Annotated[str, "JobName"]
    submit_line: Annotated[str, "SubmitLine"] = ""
    """The command that submitted the job. It may hold secrets, so it is read for a few options and then dropped."""
    stdout: Annotated[str, "StdOut"] = ""
    stderr: Annotated[str, "StdErr"] = ""
    sluid: Annotated[str, "SLUID"] = ""


SacctRecord = TypeVar("SacctRecord", ListedRun, AccountingRecord)


def supported_fields(kind: type[SacctRecord], known: Collection[str]) -> list[str]:
    """Return the fields to ask for. Slurm added them in the record's order, so the missing ones are the last."""
    names = field_names(kind)
    missing = (index for index, name in enumerate(names) if name in LATER_FIELDS and name not in known)
    return names[: next(missing, None)]


def parse_sacct(kind: type[SacctRecord], width: int, output: str) -> Iterator[SacctRecord]:
    """Split the output of `sacct --parsable` into records of `width` fields, or raise `SourceError`.

    A value may hold line breaks, so fields are counted. The header shows that sacct ran, even with no rows.
    """
    values = output.split(SEPARATOR)
    if len(values) <= width or (len(values) - 1) % width:
        raise SourceError(f"unexpected output from sacct: {values[-1].strip()[:200]}")
    for start in range(width, len(values) - 1, width):
        yield kind(values[start].removeprefix("\n"), *values[start + 1 : start + width])


def state_of(record: ListedRun | AccountingRecord) -> str:
    """Return Slurm's state, without the uid that follows it in `CANCELLED by 1000`."""
    return record.state.partition(" ")[0]


def has_ended(record: ListedRun | AccountingRecord) -> bool:
    """Return whether the database has the end of a run or step."""
    return record.state not in _UNFINISHED and record.ended not in _UNFINISHED


def unfinished_if_placeholder(record: SacctRecord, now: float) -> SacctRecord:
    """Return a row, as still running if it is a placeholder that slurmdbd is about to replace.

    The controller sends new jobs only every 5 s, but steps and ends at once. Until then a short job has a row named
    `allocation`, with its outcome but no partition, and an array's task has the id of a plain job.
    """
    if record.partition or "." in record.id or now - (parse_int(record.ended) or now) >= RECORDS_LATE_S:
        return record
    return record._replace(state="RUNNING")
