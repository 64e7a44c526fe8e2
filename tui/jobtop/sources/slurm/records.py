"""The fields that are asked of sinfo, squeue and sstat, and the parsers that split their output into records.

A job's name may hold any character, so no fixed separator is safe, and `--json` changes with every release. Fields are
separated by a token that is new in each run, and that nobody who names a job can know.
"""

import re
from collections.abc import Container, Iterator
from secrets import token_hex
from typing import Annotated, NamedTuple, TypeVar

from jobtop.errors import SourceError

SEPARATOR = f"~{token_hex(6)}~"
END = f"~{token_hex(6)}~"
OLDEST_VERSION = "20.11"
OPTIONAL_FIELDS = frozenset({"StateComplete", "SLUID"})
"""Fields newer than the oldest version, which prints an error for each and leaves it blank."""
UNSET = ("", "(null)", "N/A")
"""The ways in which Slurm prints a field that has no value."""
SAMPLER_STEP_NAME = "jobtop-sampler"
"""The name of the step that `--attach` adds. It is not plain jobtop, which `srun jobtop run` gives its own step."""
_FIRST_HEADINGS = frozenset({"NODELIST", "JOBID", "STEPID"})
_SCONTROL_STEP = re.compile(
    r"^StepId=(?P<id>\S+) .*?StartTime=(?P<started>\S+) .*?State=(?P<state>\S+) .*?NodeList=(?P<nodes>\S+) "
    r".*?Tasks=(?P<tasks>\S+) Name=(?P<name>.*?)(?: Network=|$)",
    re.MULTILINE,
)


class NodeRecord(NamedTuple):
    """One row of sinfo: a node in one of its partitions. Each field is annotated with Slurm's name for it."""

    name: Annotated[str, "NodeList"]
    partition: Annotated[str, "PartitionName"]
    partition_state: Annotated[str, "Available"]
    state: Annotated[str, "StateComplete"]
    short_state: Annotated[str, "StateLong"]
    cpus: Annotated[str, "CPUsState"]
    memory_mib: Annotated[str, "Memory"]
    memory_used_mib: Annotated[str, "AllocMem"]
    gres: Annotated[str, "Gres"]
    gres_used: Annotated[str, "GresUsed"]
    reason_set: Annotated[str, "TimeStamp"]
    reason: Annotated[str, "Reason"]


class JobRecord(NamedTuple):
    """One row of squeue: a job, one task of an array, or all the tasks of an array that have not started."""

    raw_id: Annotated[str, "JobID"]
    id: Annotated[str, "JobArrayID"]
    array_id: Annotated[str, "ArrayJobID"]
    tasks: Annotated[str, "ArrayTaskID"]
    het_id: Annotated[str, "HetJobID"]
    sluid: Annotated[str, "SLUID"]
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
    per_socket: Annotated[str, "tres-per-socket"]
    per_task: Annotated[str, "tres-per-task"]
    sockets_per_node: Annotated[str, "Sockets"]
    task_count: Annotated[str, "NumTasks"]
    is_batch: Annotated[str, "BatchFlag"]
    batch_host: Annotated[str, "BatchHost"]
    work_dir: Annotated[str, "WorkDir"]
    stdout: Annotated[str, "STDOUT"]
    stderr: Annotated[str, "STDERR"]
    account: Annotated[str, "Account"]
    qos: Annotated[str, "QOS"]
    dependency: Annotated[str, "Dependency"]
    command: Annotated[str, "Command"]
    name: Annotated[str, "Name"]
    held_gpus: float | None = None
    """What scontrol says that it was given. No field of squeue has this."""
    held_gpu_type: str | None = None

    @property
    def is_in_array(self) -> bool:
        """Whether it is a task of an array, or a range of them."""
        return "_" in self.id

    @property
    def is_heterogeneous(self) -> bool:
        """Whether it is one component of a heterogeneous job."""
        return "+" in self.id

    @property
    def is_range(self) -> bool:
        """Whether it stands for a range of an array's tasks that have not started."""
        return "[" in self.id

    @property
    def is_last_task(self) -> bool:
        """Whether it is the task that has its array's own number."""
        return self.is_in_array and self.raw_id == self.array_id

    def has_id_in(self, names: Container[str]) -> bool:
        """Return whether `names` has any of its ids, or that of its array or heterogeneous job."""
        return self.id in names or self.raw_id in names or self.array_id in names or self.het_id in names


class PendingRecord(NamedTuple):
    """What decides a pending job's place in line. Priority changes all the time, so a `JobRecord` leaves it out."""

    raw_id: Annotated[str, "JobID"]
    tasks: Annotated[str, "ArrayTaskID"]
    priority: Annotated[str, "PriorityLong"]
    reason: Annotated[str, "Reason"]
    partition: Annotated[str, "Partition"]


class StepRecord(NamedTuple):
    """One row of `squeue --steps`, or the same from scontrol."""

    id: Annotated[str, "StepId"]
    state: Annotated[str, "StepState"]
    started: Annotated[str, "StartTime"]
    time_used: Annotated[str, "TimeUsed"]
    tasks: Annotated[str, "NumTasks"]
    nodes: Annotated[str, "Nodes"]
    name: Annotated[str, "StepName"]


class UsageRecord(NamedTuple):
    """One row of sstat: a step's usage over all its nodes."""

    step: Annotated[str, "JobID"]
    nodes: Annotated[str, "Nodelist"]
    tasks: Annotated[str, "NTasks"]
    largest_task_rss: Annotated[str, "MaxRSS"]
    totals_in: Annotated[str, "TRESUsageInTot"]
    totals_out: Annotated[str, "TRESUsageOutTot"]
    pids: Annotated[str, "Pids"]
    least_cpu: Annotated[str, "MinCPU"]
    least_cpu_node: Annotated[str, "MinCPUNode"]
    least_cpu_task: Annotated[str, "MinCPUTask"]


class PidsRecord(NamedTuple):
    """One row of `sstat --pidformat`: a step's pids on one node."""

    step: Annotated[str, "JobID"]
    node: Annotated[str, "Nodelist"]
    pids: Annotated[str, "Pids"]


ListingRecord = TypeVar("ListingRecord", NodeRecord, JobRecord, PendingRecord, StepRecord)
SstatRecord = TypeVar("SstatRecord", UsageRecord, PidsRecord)


def field_names(kind: type) -> list[str]:
    """Return what Slurm calls the fields of a record."""
    return [name for annotation in kind.__annotations__.values() for name in getattr(annotation, "__metadata__", ())]


def listing_format(kind: type[ListingRecord]) -> str:
    """Return the value of `-O`. A suffix with no width turns off padding and truncation."""
    return f":{SEPARATOR},".join(field_names(kind)) + f":{END}"


def has_rows(output: str) -> bool:
    """Return whether a listing has more than its header."""
    return output.count(END) > 1


def parse_listing(kind: type[ListingRecord], output: str) -> Iterator[ListingRecord]:
    """Split what sinfo or squeue printed into records, or raise `SourceError`.

    One bad row fails it all, since a lost row would look like a job's end. A site's wrapper may print a notice before
    or after. The header shows that the command ran, even with no rows; a notice without one was printed in the
    command's place.
    """
    *lines, rest = output.split(END + "\n")
    if SEPARATOR in rest or (rest.strip() and not lines):
        raise _unexpected_output(rest)
    width = len(field_names(kind))
    shared: dict[str, str] = {}
    for line in lines:
        values = line.split(SEPARATOR)
        if len(values) != width:
            raise _unexpected_output(line)
        # Drop any notice that was printed before this row.
        values[0] = values[0].rpartition("\n")[2]
        if values[0] not in _FIRST_HEADINGS:
            # Equal values share one string, which saves memory in a listing of a whole site.
            yield kind(*map(shared.setdefault, values, values))  # type: ignore[arg-type]


def parse_scontrol_steps(output: str) -> list[StepRecord]:
    """Parse what `scontrol --oneliner show step` printed, which has no time used."""
    return [StepRecord(**found.groupdict(), time_used="") for found in _SCONTROL_STEP.finditer(output)]


def parse_sstat(kind: type[SstatRecord], output: str) -> list[SstatRecord]:
    """Split what sstat printed, none of which is free text."""
    rows = (line.split("|") for line in output.splitlines())
    return [kind._make(row) for row in rows if len(row) == len(kind._fields)]


def _unexpected_output(text: str) -> SourceError:
    return SourceError(f"unexpected output from Slurm: {text.replace(SEPARATOR, ' ').strip()[:200]}")
