"""Which job, rank and node a process belongs to."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from jobtop.report.events import Attribution, JobFields, ProcessFields, ProcessKey, json_safe_name
from jobtop.sampling.ranks import find_rank
from jobtop.sampling.users import own_user_name

if TYPE_CHECKING:
    from jobtop.protocol.events import JobState


class JobIdentity(NamedTuple):
    """The job, node and rank under which one tree of processes reports."""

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
        """Return a process's id, which is unique within the job."""
        if self.rank is None:
            return f"{self.node}/{pid}" if self.is_shared else str(pid)
        root = str(self.rank) if self.step is None else f"{self.step}:{self.rank}"
        return root if pid == self.root_pid else f"{root}/{pid}"

    @property
    def reporter(self) -> str | None:
        """The `reporter` of a job's state. A rank knows only its own outcome, so it names itself."""
        return None if self.rank is None else self.process_id(self.root_pid)

    def process_key(self, pid: int) -> ProcessKey:
        """Return the fields that make an upsert about this process."""
        return {"job": self.job, "id": self.process_id(pid)}

    def attribution(self, pid: int) -> Attribution:
        """Return the fields that make an exchange or a phase this process's."""
        return {"job": self.job, "process": self.process_id(pid), "node": self.node}

    def process_start(self, pid: int, started: float | None) -> ProcessFields:
        """Return the fields that start a process. They clear the end of an earlier run under the same id."""
        return {
            "pid": pid,
            "node": self.node,
            "rank": self.rank,
            "role": "worker" if self.rank is not None and pid == self.root_pid else None,
            "state": "running",
            "run_started": started,
            "run_ended": None,
            "exit": None,
            "stale": None,
        }

    def job_start(self, name: str, started: float) -> JobFields:
        """Return the fields that start the job. A scheduler's job gets only a name and a user."""
        fields: JobFields = {"name": json_safe_name(name), "user": own_user_name()}
        if self.is_scheduled:
            return fields
        return {**fields, **self.job_state("running"), "detail": None, "started": started}

    def job_state(self, state: "JobState", ended: float | None = None, exit: str | None = None) -> JobFields:
        """Return the fields that set the job's state."""
        fields: JobFields = {"state": state, "ended": ended, "exit": exit}
        if self.reporter is not None:
            fields["reporter"] = self.reporter
        return fields


def exit_fields(now: float) -> ProcessFields:
    """Return the fields that end a process whose exit code is unknown."""
    return {"state": "exited", "run_ended": now, "cpu_percent": None, "rss_bytes": None, "swap_bytes": None}


def identify(environment: Mapping[str, str], root_pid: int, job: str | None) -> JobIdentity:
    """Work out a process tree's identity from Slurm's and MPI's variables. `job` is the id that the user chose."""
    slurm_job = environment.get("SLURM_JOB_ID") or None
    is_scheduled = slurm_job is not None and job in (None, slurm_job)
    if is_scheduled and slurm_job == environment.get("SLURM_ARRAY_JOB_ID"):
        # An array's last task inherits the id of the array itself.
        job = f"{slurm_job}_{environment.get('SLURM_ARRAY_TASK_ID')}"
    job = job or slurm_job
    step = environment.get("SLURM_STEP_ID") or None
    node = json_safe_name(environment.get("SLURMD_NODENAME") or os.uname().nodename)
    return JobIdentity(
        job=json_safe_name(job or f"{node}-{root_pid}"),
        node=node,
        root_pid=root_pid,
        rank=find_rank(environment, trusts_slurm=step is not None),
        step=step,
        is_scheduled=is_scheduled,
        is_shared=job is not None,
    )
