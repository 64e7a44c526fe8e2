"""Each system's own syntax: the commands and options for a user to paste, and the words for its states.

A source only names its system. It never supplies a command, so no stream or recording can put one on the clipboard.
"""

import re
import shlex
from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

from jobtop.model.cluster import Cluster
from jobtop.protocol.events import FINISHED_JOB_STATES, Job, Process
from jobtop.text.plurals import pluralize
from jobtop.text.units import format_age, format_size

_MIB, _GIB = 2**20, 2**30
_SLURM_ID = re.compile(r"[0-9]+(?:[_+][0-9]+)?(?:\.[0-9]+)?")
_SLURM_TASK = re.compile(r"[0-9]+_([0-9]{1,10})")
_KUBERNETES_NAME = re.compile(r"[A-Za-z0-9][\w.:-]*", re.ASCII)

JOB_STATE_CODES = {
    "bf": "boot_fail",
    "ca": "cancelled",
    "cd": "completed",
    "cf": "configuring",
    "cg": "completing",
    "dl": "deadline",
    "f": "failed",
    "lf": "launch_failed",
    "nf": "node_fail",
    "oom": "out_of_memory",
    "pd": "pending",
    "pr": "preempted",
    "r": "running",
    "rd": "resv_del_hold",
    "rf": "requeue_fed",
    "rh": "requeue_hold",
    "rq": "requeued",
    "rs": "resizing",
    "rv": "revoked",
    "s": "suspended",
    "se": "special_exit",
    "si": "signaling",
    "so": "stage_out",
    "st": "stopped",
    "to": "timeout",
}
"""What the codes in squeue's ST column stand for."""
NODE_STATE_CODES = {
    "alloc": "allocated",
    "comp": "completing",
    "drng": "draining",
    "inval": "invalid_reg",
    "maint": "maintenance",
    "mix": "mixed",
    "plnd": "planned",
    "resv": "reserved",
}
"""What the short words in sinfo's STATE column stand for."""
OWN_NODE_STATES = (
    *NODE_STATE_CODES.values(),
    *("idle", "drain", "drained", "not_responding", "powered_down", "powering_down", "powering_up"),
    *("ready", "notready", "cordoned"),
)
"""The usual words of Slurm and Kubernetes in a node's `detail`."""


class Request(NamedTuple):
    """What a job should ask for next time. None is what it should leave as it is."""

    node_memory_bytes: int | None = None
    time_s: int | None = None
    cpus_per_rank: int | None = None
    ranks: int | None = None


class Syntax:
    """The syntax of a system that jobtop knows no commands of."""

    def commands(self, cluster: Cluster, job: Job, process: Process | None) -> list[list[str]]:
        """Return the words of the commands that would release or end a job or process, the likeliest first."""
        return []

    def options(self, request: Request) -> str | None:
        """Return the options that ask for some resources."""
        return None

    def task_option(self, task_ids: Iterable[str]) -> str | None:
        """Return the option that submits only some of an array's tasks."""
        return None


class _Slurm(Syntax):
    def commands(self, cluster: Cluster, job: Job, process: Process | None) -> list[list[str]]:
        # To cancel the batch step is to cancel the job, and a row for one node of a step stands for the step.
        step = process.id.partition("@")[0] if process and process.run_ended is None else ""
        target = step if step.startswith(f"{job.id}.") and _SLURM_ID.fullmatch(step) else job.id
        if job.state in FINISHED_JOB_STATES or not _SLURM_ID.fullmatch(target):
            return []
        where = [f"--clusters={cluster.context}"] if cluster.context else []
        release = [["scontrol", *where, "release", job.id]] if job.wait and job.wait.get("is_held") else []
        return [*release, ["scancel", *where, target]]

    def options(self, request: Request) -> str:
        memory, time_s, cpus, ranks = request
        words = []
        if memory:
            words.append(f"--mem={memory // _GIB}G" if memory % _GIB == 0 else f"--mem={memory // _MIB}M")
        if time_s:
            days, hours, minutes = time_s // 86400, time_s // 3600 % 24, time_s // 60 % 60
            words.append(f"--time={f'{days}-{hours:02}' if days else hours}:{minutes:02}:00")
        if cpus:
            words.append(f"-c {cpus}")
        if ranks:
            words.append(f"-n {ranks}")
        return " ".join(words)

    def task_option(self, task_ids: Iterable[str]) -> str | None:
        matches = [_SLURM_TASK.fullmatch(task_id) for task_id in task_ids]
        numbers = sorted(int(found[1]) for found in matches if found)
        runs = ([number for _, number in run] for _, run in groupby(enumerate(numbers), lambda at: at[1] - at[0]))
        spans = (f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)
        return f"--array={','.join(spans)}" if numbers and all(matches) else None


class _Kubernetes(Syntax):
    def commands(self, cluster: Cluster, job: Job, process: Process | None) -> list[list[str]]:
        kind, name = ("pod", process.id) if process else ((job.detail or "").lower(), job.name or "")
        if not all(_KUBERNETES_NAME.fullmatch(word) for word in (kind, name, job.queue or "")):
            return []
        where = [f"--context={cluster.context}"] if cluster.context else []
        return [["kubectl", *where, f"--namespace={job.queue}", "delete", kind, name]]


_BY_SYSTEM = {"slurm": _Slurm(), "kubernetes": _Kubernetes()}


def syntax_of(cluster: Cluster) -> Syntax:
    """Return the syntax of a cluster's system."""
    return _BY_SYSTEM.get(cluster.system or "", Syntax())


def commands_for(cluster: Cluster, record: Job | Process) -> list[str]:
    """Return the commands that would release or end a job or process, quoted for a shell."""
    job = record if isinstance(record, Job) else cluster.jobs.by_id.get(record.job)
    commands = job and syntax_of(cluster).commands(cluster, job, record if isinstance(record, Process) else None)
    # A terminal acts on a control code in a paste, whatever the quotes around it.
    return [text for text in map(shlex.join, commands or ()) if text.isprintable()]


def node_detail_words(detail: str) -> set[str]:
    """Return the states in a node's `detail`, such as `drained (idle+drain)`. A drained node is not idle."""
    words = set(re.findall(r"\w+", detail.lower()))
    return words if words.isdisjoint(("drain", "drained", "draining")) else (words | {"drain"}) - {"idle"}


def in_words(request: Request) -> str:
    """Describe a request, for a system whose options are not known."""
    memory, time_s, cpus, _ = request
    amounts = (
        memory and f"{format_size(memory)} of memory",
        time_s and format_age(time_s),
        cpus and pluralize(cpus, "CPU"),
    )
    return ", ".join(amount for amount in amounts if amount)
