"""Which job, rank and node a process belongs to."""

import os
import pwd
from collections.abc import Mapping
from typing import Any, NamedTuple

from jobtop.report.events import json_safe_name

# A launcher inside an allocation knows better than Slurm, which may have started only one helper on each node.
_RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "RANK", "PMI_RANK")


class JobIdentity(NamedTuple):
    job: str
    node: str
    root_pid: int
    """The process that was started, of which the others are descendants."""
    rank: int | None = None
    step: str | None = None
    is_scheduled: bool = False
    """Whether the job's state is a scheduler's to report."""
    is_shared: bool = False
    """Whether processes on other machines may report under the same job."""

    def process_id(self, pid: int) -> str:
        if self.rank is None:
            return f"{self.node}/{pid}" if self.is_shared else str(pid)
        root = str(self.rank) if self.step is None else f"{self.step}:{self.rank}"
        return root if pid == self.root_pid else f"{root}/{pid}"

    def process_key(self, pid: int) -> dict[str, Any]:
        return {"type": "process", "job": self.job, "id": self.process_id(pid)}

    def process_start(self, pid: int) -> dict[str, Any]:
        """Return the event that introduces a process. It undoes the end of an earlier run under the same id."""
        role = "worker" if self.rank is not None and pid == self.root_pid else None
        fields = {"pid": pid, "node": self.node, "rank": self.rank, "role": role}
        return {**self.process_key(pid), **fields, "run_ended": None, "exit": None, "stale": None}

    def job_start(self, name: str | None, started: float) -> dict[str, Any]:
        job = {"type": "job", "id": self.job, "name": name and json_safe_name(name), "user": _user()}
        return job if self.is_scheduled else {**job, **self.job_state("running"), "detail": None, "started": started}

    def job_state(self, state: str, ended: float | None = None, exit: str | None = None) -> dict[str, Any]:
        """Return the event that gives the job's state. A rank can speak only for its own part, and so names itself."""
        fields = {"state": state, "ended": ended, "exit": exit}
        return {"type": "job", "id": self.job, **fields, **self.reporter()}

    def reporter(self) -> dict[str, str]:
        return {} if self.rank is None else {"reporter": self.process_id(self.root_pid)}


def exit_fields(now: float) -> dict[str, Any]:
    """Return the fields that end a process whose exit code is unknown."""
    return {"state": "exited", "run_ended": now, "cpu_percent": None, "rss_bytes": None, "swap_bytes": None}


def identify(environment: Mapping[str, str], root_pid: int, job: str | None) -> JobIdentity:
    slurm_job = environment.get("SLURM_JOB_ID") or None
    is_scheduled = slurm_job is not None and job in (None, slurm_job)
    if is_scheduled and slurm_job == environment.get("SLURM_ARRAY_JOB_ID"):
        # An array's last task inherits the id of the array itself.
        job = f"{slurm_job}_{environment.get('SLURM_ARRAY_TASK_ID')}"
    step = environment.get("SLURM_STEP_ID") or None
    # A batch script has a SLURM_PROCID too, though it is no rank.
    ranks = [environment.get(name, "") for name in (*_RANK_VARIABLES, *(["SLURM_PROCID"] if step else []))]
    rank = next((int(rank) for rank in ranks if rank.isdecimal() and len(rank) < 10), None)
    node = json_safe_name(environment.get("SLURMD_NODENAME") or os.uname().nodename)
    named = job or slurm_job
    return JobIdentity(
        json_safe_name(named or f"{node}-{root_pid}"), node, root_pid, rank, step, is_scheduled, bool(named)
    )


def _user() -> str:
    try:
        return json_safe_name(pwd.getpwuid(os.getuid()).pw_name)
    except KeyError:
        return str(os.getuid())
