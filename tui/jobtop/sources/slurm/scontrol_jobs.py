"""Parses `scontrol show job` into the records that squeue gives.

It is the only listing of jobs that costs one request, and it has no separators: a line break in a job's name or comment
can pass for more fields, or for another job. So the times are printed with a mark that no job's owner can know. Every
job must have that mark, and each of its lines just once.
"""

import re
from collections.abc import Iterator

from jobtop.sources.slurm.records import SEPARATOR, JobRecord, PendingRecord

TIME_MARK = SEPARATOR
_NO_JOBS = "No jobs in the system"
_ALWAYS_CHANGING = re.compile(r"Time=[0-9:-]+ (?=TimeLimit=)|LastSchedEval=\S+")
_HEADING = re.compile(
    r"(?P<raw_id>[0-9]+) (?:ArrayJobId=(?P<array_id>[0-9]+) ArrayTaskId=(?P<tasks>\S+) (?:ArrayTaskThrottle=[0-9]+ )?"
    r"|HetJobId=(?P<het_id>[0-9]+) HetJobOffset=(?P<offset>[0-9]+) )?"
    r"JobName=(?P<name>.*?)\n(?:   (?:SLUID|HetJobIdSet)=\S+\n)*   UserId=(?P<user>[^\n(]*)\((?P<uid>[0-9]+)\) ",
    re.DOTALL,
)
_LINES_OF_WORDS = (
    "SLUID UserId Priority JobState Requeue RunTime SubmitTime StartTime Partition NodeList BatchFeatures BatchHost "
    "NumNodes TRES ReqTRES AllocTRES Socks/Node TresPerJob TresPerNode TresPerSocket TresPerTask"
)
_PATHS = ("Command", "WorkDir", "StdOut", "StdErr")
_LINE = re.compile(f"\n   ({'|'.join([*_LINES_OF_WORDS.split(), *_PATHS])})=(.*)")
"""Matches the lines that are read, each by its first field."""
_PENDING_JOB = re.compile(
    r"^JobId=([0-9]+) (?:ArrayJobId=[0-9]+ ArrayTaskId=(\S+) )?.*\n(?:   .*\n){1,4}?   Priority=([0-9]+) .*\n"
    r"   JobState=PENDING Reason=(\S+) .*\n(?:   .*\n)+?   Partition=(\S+)",
    re.MULTILINE,
)
_NODE_NAMES_FOLLOW = "UnavailableNodes:"


class UnreadableListing(Exception):
    """The output is ambiguous, or is not laid out as expected."""


class ScontrolJobs:
    """Parses successive listings. A job whose text has not changed is not parsed again."""

    def __init__(self, only_uid: int | None) -> None:
        self._only_uid = only_uid
        self._parsed: dict[str, JobRecord | None] = {}

    def parse(self, output: str) -> Iterator[JobRecord]:
        """Yield the jobs of the one user, or of all, or raise `UnreadableListing`."""
        notice, *texts = f"\n{output}".split("\nJobId=")
        if not all(TIME_MARK in text for text in texts) or not (texts or _NO_JOBS in notice):
            raise UnreadableListing
        owner = "" if self._only_uid is None else f"({self._only_uid}) GroupId="
        before, self._parsed = self._parsed, {}
        for text in texts:
            if owner in text:
                key = _ALWAYS_CHANGING.sub("", text)
                record = self._parsed[key] = before[key] if key in before else self._parse_job(text)
                if record is not None:
                    yield record

    def _parse_job(self, text: str) -> JobRecord | None:
        heading = _HEADING.match(text)
        if heading is None:
            raise UnreadableListing
        fields = _fields(text.replace(TIME_MARK, ""))
        if self._only_uid not in (None, int(heading["uid"])):
            return None
        try:
            return _record(heading, fields)
        except KeyError:
            raise UnreadableListing from None


def parse_pending_jobs(output: str) -> list[PendingRecord]:
    """Return everyone's pending jobs, from a listing that `ScontrolJobs` has accepted."""
    return list(map(PendingRecord._make, _PENDING_JOB.findall(output)))


def _fields(text: str) -> dict[str, str]:
    """Return a job's fields by name. An unset one is empty."""
    lines = _LINE.findall(text)
    if len(dict(lines)) < len(lines):
        raise UnreadableListing
    fields: dict[str, str] = {}
    for first, rest in lines:
        for word in [f"{first}={rest}"] if first in _PATHS else f"{first}={rest}".split(" "):
            name, _, value = word.partition("=")
            fields.setdefault(name, "" if value == "(null)" else value)
    return fields


def _record(heading: re.Match[str], fields: dict[str, str]) -> JobRecord:
    raw_id = heading["raw_id"]
    return JobRecord(
        raw_id=raw_id,
        id=_shown_id(heading, has_started=bool(fields["NodeList"]) or fields["Restarts"] != "0"),
        array_id=heading["array_id"] or raw_id,
        tasks=heading["tasks"] or "N/A",
        het_id=heading["het_id"] or "N/A",
        sluid=fields.get("SLUID", ""),
        user=heading["user"],
        partition=fields["Partition"],
        state=fields["JobState"],
        reason=_with_spaces(fields["Reason"]),
        exit=fields["ExitCode"],
        restarts=fields["Restarts"],
        submitted=fields["SubmitTime"],
        eligible=fields["EligibleTime"],
        started=fields["StartTime"],
        ended=fields["EndTime"],
        time_limit=fields["TimeLimit"],
        node_count=fields["NumNodes"],
        cpus=fields["NumCPUs"].partition("-")[0],
        nodes=fields["NodeList"],
        resources=fields.get("AllocTRES") or fields.get("ReqTRES") or fields["TRES"],
        per_node=fields.get("TresPerNode", ""),
        per_job=fields.get("TresPerJob", ""),
        per_socket=fields.get("TresPerSocket", ""),
        per_task=fields.get("TresPerTask", ""),
        sockets_per_node=fields["Socks/Node"],
        task_count=fields["NumTasks"],
        is_batch=fields["BatchFlag"],
        batch_host=fields.get("BatchHost", ""),
        work_dir=fields["WorkDir"],
        stdout=fields.get("StdOut", ""),
        stderr=fields.get("StdErr", ""),
        account=fields.get("Account", ""),
        qos=fields.get("QOS", ""),
        dependency=fields.get("Dependency", ""),
        command=fields.get("Command", ""),
        name=heading["name"],
    )


def _shown_id(heading: re.Match[str], *, has_started: bool) -> str:
    """Return the id as squeue prints it: `7`, `7+1`, `7_3` or `7_[4-9]`."""
    raw_id, array_id, tasks = heading.group("raw_id", "array_id", "tasks")
    if heading["het_id"]:
        return f"{heading['het_id']}+{heading['offset']}"
    if not array_id:
        return raw_id
    # A range of one task is printed like the task itself.
    is_range = not tasks.isdigit() or (raw_id == array_id and not has_started)
    return f"{array_id}_[{tasks}]" if is_range else f"{array_id}_{tasks}"


def _with_spaces(reason: str) -> str:
    """Restore the spaces in a reason, which scontrol prints as underscores."""
    words, mark, node_names = reason.partition(_NODE_NAMES_FOLLOW)
    return words.replace("_", " ") + mark + node_names
