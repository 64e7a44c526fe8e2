"""What is asked of sinfo, squeue and sstat, and how their output splits into records.

A job's name may hold any character, so no fixed separator is safe, and `--json` changes with every release. Fields are
parted by a token that is new in each run, and that nobody who names a job can know.
"""

from collections.abc import Container, Iterator
from secrets import token_hex
from typing import Annotated, NamedTuple, TypeVar

from jobtop.sources.base import SourceError

SEPARATOR = f"~{token_hex(6)}~"
END = f"~{token_hex(6)}~"


class NodeRecord(NamedTuple):
    """One for each node and partition."""

    name: Annotated[str, "NodeList"]
    partition: Annotated[str, "PartitionName"]
    state: Annotated[str, "StateComplete"]
    cpus: Annotated[str, "CPUsState"]
    memory_mib: Annotated[str, "Memory"]
    memory_used_mib: Annotated[str, "AllocMem"]
    gres: Annotated[str, "Gres"]
    gres_used: Annotated[str, "GresUsed"]
    reason_set: Annotated[str, "TimeStamp"]
    reason: Annotated[str, "Reason"]


class JobRecord(NamedTuple):
    """A job, one task of an array, or all the tasks of an array that have not started."""

    raw_id: Annotated[str, "JobID"]
    id: Annotated[str, "JobArrayID"]
    array_id: Annotated[str, "ArrayJobID"]
    tasks: Annotated[str, "ArrayTaskID"]
    het_id: Annotated[str, "HetJobID"]
    user: Annotated[str, "UserName"]
    partition: Annotated[str, "Partition"]
    state: Annotated[str, "State"]
    reason: Annotated[str, "Reason"]
    exit: Annotated[str, "exit_code"]
    restarts: Annotated[str, "RestartCnt"]
    submitted: Annotated[str, "SubmitTime"]
    eligible: Annotated[str, "EligibleTime"]
    started: Annotated[str, "StartTime"]
    ended: Annotated[str, "EndTime"]
    time_limit: Annotated[str, "TimeLimit"]
    node_count: Annotated[str, "NumNodes"]
    cpus: Annotated[str, "NumCPUs"]
    nodes: Annotated[str, "NodeList"]
    resources: Annotated[str, "tres-alloc"]
    per_node: Annotated[str, "tres-per-node"]
    per_job: Annotated[str, "tres-per-job"]
    is_batch: Annotated[str, "BatchFlag"]
    batch_host: Annotated[str, "BatchHost"]
    folder: Annotated[str, "WorkDir"]
    stdout: Annotated[str, "STDOUT"]
    stderr: Annotated[str, "STDERR"]
    name: Annotated[str, "Name"]

    @property
    def is_of_array(self) -> bool:
        return "_" in self.id

    @property
    def is_range(self) -> bool:
        return "[" in self.id

    def answers_to(self, names: Container[str]) -> bool:
        return self.id in names or self.raw_id in names or self.array_id in names or self.het_id in names


class StepRecord(NamedTuple):
    id: Annotated[str, "StepId"]
    state: Annotated[str, "StepState"]
    started: Annotated[str, "StartTime"]
    time_used: Annotated[str, "TimeUsed"]
    tasks: Annotated[str, "NumTasks"]
    nodes: Annotated[str, "Nodes"]
    name: Annotated[str, "StepName"]


class UsageRecord(NamedTuple):
    step: Annotated[str, "JobID"]
    largest_task_rss: Annotated[str, "MaxRSS"]
    totals_in: Annotated[str, "TRESUsageInTot"]
    totals_out: Annotated[str, "TRESUsageOutTot"]
    pids: Annotated[str, "Pids"]


class PidsRecord(NamedTuple):
    """One for each step and node."""

    step: Annotated[str, "JobID"]
    node: Annotated[str, "Nodelist"]
    pids: Annotated[str, "Pids"]


Listed = TypeVar("Listed", NodeRecord, JobRecord, StepRecord)
Sampled = TypeVar("Sampled", UsageRecord, PidsRecord)


def field_names(kind: type) -> list[str]:
    """Return what Slurm calls the fields of a record."""
    return [annotation.__metadata__[0] for annotation in kind.__annotations__.values()]


def listing_format(kind: type[Listed]) -> str:
    """Return the value of `-O`. A suffix with no width turns off padding and truncation."""
    return f":{SEPARATOR},".join(field_names(kind)) + f":{END}"


def listed(kind: type[Listed], output: str) -> Iterator[Listed]:
    """Split what sinfo or squeue printed. Anything amiss fails it all, since a lost row would read as a job's end."""
    *lines, rest = output.split(END + "\n")
    if rest.strip():
        raise _unexpected(rest)
    shared: dict[str, str] = {}
    for line in lines:
        values = line.split(SEPARATOR)
        if len(values) != len(kind._fields):
            raise _unexpected(line)
        # A site's wrapper may print a notice first.
        values[0] = values[0].rpartition("\n")[2]
        yield kind._make(map(shared.setdefault, values, values))


def sampled(kind: type[Sampled], output: str) -> list[Sampled]:
    """Split what sstat printed, none of which is free text."""
    rows = (line.split("|") for line in output.splitlines())
    return [kind._make(row) for row in rows if len(row) == len(kind._fields)]


def _unexpected(text: str) -> SourceError:
    return SourceError(f"unexpected output from Slurm: {text.replace(SEPARATOR, ' ').strip()[:200]}")
