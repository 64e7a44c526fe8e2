"""Answers the source's commands from captured output, on a clock that jumps ahead whenever everything waits."""

import asyncio
import gzip
import os
import random
import selectors
import time
from collections import defaultdict
from pathlib import Path

from jobtop.model.fleet import Fleet
from jobtop.session import Session
from jobtop.sources import polling
from jobtop.sources.base import SourceOptions
from jobtop.sources.slurm import client
from jobtop.sources.slurm.client import SlurmOutput, TooMuchOutput
from jobtop.sources.slurm.environment import command_environment
from jobtop.sources.slurm.source import SlurmSource
from jobtop.timing import backoff
from tests.events import rows

DATA = Path(__file__).parents[2] / "data" / "slurm"
VERSIONS = ("22.05", "25.11")
CAPTURED_AT = 1_798_211_680
_FIELDS = {
    "nodes": "NodeList PartitionName StateComplete CPUsState Memory AllocMem FreeMem CPUsLoad Gres GresUsed TimeStamp "
    "Reason",
    "jobs": "JobID JobArrayID ArrayJobID ArrayTaskID HetJobID HetJobOffset UserName Partition State Reason exit_code "
    "RestartCnt SubmitTime EligibleTime StartTime EndTime TimeUsed TimeLimit NumNodes NumCPUs NodeList tres-alloc Name",
    "steps": "StepId StepState StartTime TimeUsed NumTasks Nodes StepName",
}
_STEP = (
    "StepId={StepId} UserId=0 StartTime={StartTime} TimeLimit=UNLIMITED State={StepState} Partition=cpu "
    "NodeList={Nodes} Nodes=1 CPUs=2 Tasks={NumTasks} Name={StepName} Network=(null) TRES=(null)\n"
)
_JOB = """\
JobId={JobID} {ids}JobName={Name}
   UserId={UserName}({uid}) GroupId=group01(100) MCS_label=N/A
   JobState={State} Reason={Reason} Dependency=(null)
   Requeue=1 Restarts={RestartCnt} BatchFlag={BatchFlag} Reboot=0 ExitCode={exit_code}
   RunTime=00:00:{second:02} TimeLimit={TimeLimit} TimeMin=N/A
   SubmitTime={SubmitTime} EligibleTime={EligibleTime}
   StartTime={StartTime} EndTime={EndTime} Deadline=N/A
   Partition={Partition} AllocNode:Sid=login:1
   NodeList={NodeList}
   NumNodes={NumNodes} NumCPUs={NumCPUs} NumTasks={NumTasks} CPUs/Task=1 ReqB:S:C:T=0:0:*:*
   TRES={tres-alloc}
   Socks/Node=* NtasksPerN:B:S:C=0:0:*:* CoreSpec=*
{gres}   WorkDir={WorkDir}
   Comment={Comment}
   StdErr={STDERR}
   StdOut={STDOUT}
   TresPerJob={tres-per-job}
   TresPerNode={tres-per-node}
   TresPerTask={tres-per-task}

"""
"""The lines of Slurm 22.05's `slurm_sprint_job_info` that matter here."""


def captured(path):
    """Return a listing's records, as dictionaries."""
    data = (DATA / path).read_bytes()
    text = (gzip.decompress(data) if path.endswith(".gz") else data).decode(errors="replace")
    fields = next(fields for kind, fields in _FIELDS.items() if Path(path).name.startswith(kind)).split()
    return [dict(zip(fields, line.split("~7f3a9c1e~"), strict=True)) for line in text.split("~e0d41b62~\n")[:-1]]


def _table(path):
    header, *lines = (line.split("|") for line in (DATA / path).read_text().splitlines())
    return [dict(zip(header, line, strict=True)) for line in lines]


def job_row(id, state="RUNNING", raw=None, **fields):
    """Return a row of squeue, by Slurm's field names. `raw` is an array task's own job number."""
    number, _, tasks = str(id).partition("_")
    is_pending = state == "PENDING"
    return {
        "JobID": str(raw or number),
        "JobArrayID": str(id),
        "ArrayJobID": number,
        "ArrayTaskID": tasks.strip("[]"),
        "UserName": "user01",
        "Partition": "cpu",
        "Name": "job",
        "State": state,
        "Reason": "None",
        "SubmitTime": CAPTURED_AT - 100,
        "EligibleTime": CAPTURED_AT - 100,
        "exit_code": "0:0",
        "RestartCnt": 0,
        "StartTime": "N/A" if is_pending else CAPTURED_AT - 60,
        "NodeList": "" if is_pending else "n01",
        **fields,
    }


def node_row(name, state="idle", **fields):
    return {"NodeList": name, "PartitionName": "cpu", "StateComplete": state, "Reason": "none", **fields}


def step_row(id, **fields):
    return {"StepId": id, "StepState": "RUNNING", "StartTime": CAPTURED_AT - 60, "Nodes": "n01", **fields}


class _JumpingSelector(selectors.DefaultSelector):
    elapsed_s = 0.0

    def select(self, timeout=None):
        self.elapsed_s += timeout
        return []


class Replay:
    """A fake Slurm, and a session that polls it. Tests edit its rows between polls."""

    def __init__(self, monkeypatch, version=None):
        self.nodes, self.jobs, self.steps, self.usage, self.pids, self.sdiag = [], [], [], [], [], ""
        if version:
            self.nodes, self.jobs, self.steps = (captured(f"{version}/{kind}.txt") for kind in _FIELDS)
            self.usage, self.pids = _table(f"{version}/sstat.txt"), _table(f"{version}/sstat-pids.txt")
            self.sdiag = (DATA / version / "sdiag.txt").read_text()
        self.unknown_fields = {"SLUID"} if version == "22.05" else set()
        """What this release's sinfo and squeue print an error for, and leave blank."""
        self.managed_steps = []
        """Steps that a job's own step manager keeps. scontrol and sstat ask it, and squeue does not."""
        self.config = {"ClusterName": "demo", "JobAcctGatherType": "jobacct_gather/linux", "SLURM_VERSION": "22.05.8"}
        self.clusters_asked = {}
        """By program: the SLURM_CLUSTERS that it was last given."""
        self.overrides = {}
        """By program: an answer to give in place of the usual one."""
        self.is_queue_long = False
        """Whether other users have so many jobs that scontrol prints more than is read."""
        self.calls = []
        self.delay_s = 0.05
        self.delays_s = {}
        """By program: a delay in place of the usual one."""
        self._is_answering = False
        self._selector = _JumpingSelector()
        self._loop = asyncio.SelectorEventLoop(self._selector)
        monkeypatch.setattr(time, "monotonic", lambda: self._selector.elapsed_s)
        monkeypatch.setattr(time, "time", lambda: CAPTURED_AT + self._selector.elapsed_s)
        monkeypatch.setattr(client, "execute", self._execute)
        # With the jitter seeded too, every run of a test has the same schedule.
        monkeypatch.setattr(polling, "random", random.Random(0))
        monkeypatch.setattr(backoff, "_JITTER", random.Random(0))

    def start(self, address="slurm", watch=(), interval_s=None, settle_s=3):
        self.session = Session(Fleet(), [(None, SlurmSource(address, SourceOptions(interval_s)))], wall=time.time)
        self.session.watch("test", watch)
        self._task = self._loop.create_task(self.session.run())
        return self.wait(settle_s)

    def wait(self, seconds):
        self._loop.run_until_complete(asyncio.wait([self._task], timeout=seconds))
        assert not self._task.done(), self._task.result()
        assert not self.session.fleet.streams[0].rejections
        return self

    def until_called(self, program):
        """Wait for the next call of a program."""
        earlier = len(self.calls)
        while not any(words[0] == program for _, words in self.calls[earlier:]):
            self.wait(1)
        return self

    def next_poll(self):
        return self.wait(34)

    def close(self):
        self._task.cancel()
        self._loop.run_until_complete(asyncio.wait([self._task]))
        self._loop.close()

    @property
    def cluster(self):
        [cluster] = self.session.fleet.clusters.values()
        return cluster

    def rows(self, view, query=""):
        return rows(self.session.fleet, view, query)

    def by_id(self, view, query=""):
        return {row["id"]: row for row in self.rows(view, query)}

    def job_ids_given_to(self, program):
        """Return the job ids that a program has been given, call by call."""
        return [_option(words, "--jobs") for _, words in self.calls if words[0] == program and _option(words, "--jobs")]

    def most_requests_in(self, window_s):
        times = [at for at, words in self.calls for _ in range(_requests(words))]
        return max(sum(start <= at < start + window_s for at in times) for start in times)

    async def _execute(self, command):
        words, local = command.argv, command.is_local
        self.clusters_asked[words[0]] = command_environment(local=local).get("SLURM_CLUSTERS")
        assert not self._is_answering, "two commands in flight"
        self._is_answering = True
        self.calls.append((time.monotonic(), words))
        await asyncio.sleep(self.delays_s.get(words[0], self.delay_s))
        self._is_answering = False
        if command.max_bytes and self.is_queue_long:
            raise TooMuchOutput("more than the limit")
        self._time_format = command_environment(time_mark=command.time_mark)["SLURM_TIME_FORMAT"]
        return self.overrides.get(words[0]) or getattr(self, f"_{words[0]}")(words)

    def _scontrol(self, words):
        if "config" in words:
            return SlurmOutput(0, "".join(f"{name:<23} = {value}\n" for name, value in self.config.items()), [])
        if "step" in words:
            steps = [{"NumTasks": 1, "StepName": "x", **step} for step in self.steps + self.managed_steps]
            return SlurmOutput(0, "".join(map(_STEP.format_map, steps)), [])
        jobs = [job for job in self.jobs if words[-1] in ("job", job["JobID"], job["ArrayJobID"], job.get("HetJobID"))]
        return SlurmOutput(
            0, "".join(_job_details(job, self._time_format) for job in jobs) or "No jobs in the system\n", []
        )

    def _sdiag(self, words):
        return SlurmOutput(0, self.sdiag, [])

    def _sinfo(self, words):
        return self._listing(words, self.nodes)

    def _squeue(self, words):
        if "--steps" in words:
            return self._listing(words, self.steps)
        if "--me" in words:
            return self._listing(words, [job for job in self.jobs if job["UserName"] == "user01"])
        if not _option(words, "--jobs"):
            return self._listing(words, self.jobs)
        ids = set(_option(words, "--jobs").split(","))
        jobs = [job for job in self.jobs if ids & {job["JobID"], job["ArrayJobID"], job.get("HetJobID")}]
        if len(ids) == 1 and not jobs:
            return SlurmOutput(1, "", ["slurm_load_jobs error: Invalid job id specified"])
        return self._listing(words, jobs)

    def _sstat(self, words):
        if "--pidformat" in words:
            table, fields = self.pids, ["JobID", "Nodelist", "Pids"]
        else:
            fields = _option(words, "--format").split(",")
            pids = [(row["JobID"], row["Pids"]) for row in self.pids]
            table = [{"Pids": ",".join(text for id, text in pids if id == row["JobID"]), **row} for row in self.usage]
        ids = _option(words, "--jobs").split(",")
        chosen = [row for row in table if row["JobID"] in ids or row["JobID"].partition(".")[0] in ids]
        return SlurmOutput(0, "".join("|".join(row.get(field, "") for field in fields) + "\n" for row in chosen), [])

    def _listing(self, words, records):
        fields = [field.split(":") for field in words[words.index("-O") + 1].split(",")]
        unknown = [name for name, _ in fields if name in self.unknown_fields]
        header = {name: "JOBID" if name == "JobID" else name.upper() for name, _ in fields}
        rows = [record | dict.fromkeys(unknown, "") for record in [header, *records]]
        lines = ("".join(f"{row.get(name, 'N/A')}{suffix}" for name, suffix in fields) + "\n" for row in rows)
        return SlurmOutput(0, "".join(lines), [f"error: Invalid job format specification: {name}" for name in unknown])


def _job_details(job, time_format):
    """A job's `JOB_GRES`, and its `GRES` on each node, are for scontrol alone."""
    fields = defaultdict(lambda: "N/A", job, ids="", gres="", second=int(time.time()) % 60)
    if "_" in job["JobArrayID"]:
        fields["ids"] = f"ArrayJobId={job['ArrayJobID']} ArrayTaskId={job['ArrayTaskID']} "
    elif "+" in job["JobArrayID"]:
        fields["ids"] = f"HetJobId={job['HetJobID']} HetJobOffset={job['JobArrayID'].partition('+')[2]} "
    if job["NodeList"]:
        fields["gres"] = f"   JOB_GRES={job.get('JOB_GRES', '(null)')}\n"
        fields["gres"] += f"     Nodes={job['NodeList']} CPU_IDs=0 Mem=100 GRES={job.get('GRES', '')}\n"
    for name in ("SubmitTime", "EligibleTime", "StartTime", "EndTime"):
        fields[name] = time_format.replace("%s", str(fields[name])) if str(fields[name]).isdigit() else "Unknown"
    fields["uid"] = os.getuid() + (job["UserName"] != "user01")
    fields["NodeList"], fields["Reason"] = job["NodeList"] or "(null)", job["Reason"].replace(" ", "_")
    return _JOB.format_map(fields)


def _option(words, name):
    return next((word.partition("=")[2] for word in words if word.startswith(f"{name}=")), None)


def _requests(words):
    """What sdiag counts for each command; test_real.py holds the source's own figures to the controller's."""
    if words[0] == "sstat":
        return 3 * len(_option(words, "--jobs").split(","))
    is_plain_listing = words[-2:] == ("show", "job") and "--details" not in words
    is_look_up = not {"sprio", "assoc_mgr", "partition", "reservation"}.isdisjoint(words)
    return 1 if words[0] == "sdiag" or is_look_up or "--steps" in words or is_plain_listing else 2
