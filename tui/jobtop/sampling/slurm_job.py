"""Finds the processes of the Slurm job that this program is a step of, on this node."""

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from jobtop.sampling.procfs import ProcessReading, list_pids, read_environment, read_proc_file, read_process
from jobtop.sampling.ranks import LAUNCHER_VARIABLES, find_rank

SAMPLER_VARIABLE = "_JOBTOP_SAMPLER"
"""Marks the processes of any jobtop's sampler, which are not the job's own."""
_JOB_VARIABLES = ("SLURM_JOB_ID", "SLURMD_NODENAME", "SLURM_CONF")
"""What slurmd sets for a job on a node. The last tells apart two clusters on one machine, whose job ids may match."""
_VARIABLES = (*_JOB_VARIABLES, *LAUNCHER_VARIABLES, "SLURM_STEP_ID", "SLURM_PROCID", "CUDA_VISIBLE_DEVICES")
_SPECIAL_STEPS = {"": "batch", "4294967291": "batch", "4294967290": "interactive", "4294967292": "extern"}
_STEP_CGROUP = re.compile(rb"^\d+:[^:\n]*:(/.*?)/step_(\w+)", re.MULTILINE)
_RECHECK_EVERY = 15
"""Samples between two looks at the processes that were not the job's. One may join it, as a login does."""
_NEW_FOR_SAMPLES = 2
"""A process is looked at this often at first, since a task has its variables only once it has been executed."""


class Member(NamedTuple):
    """A process of the job."""

    reading: ProcessReading
    step: str
    environment: Mapping[str, str]
    """Only the few variables that say which rank it is and which GPUs it has."""


class JobProcesses:
    """The job's processes: those that have its variables, are in its cgroup, or descend from one that does or is."""

    def __init__(self) -> None:
        self._job = [os.environ.get(name) for name in _JOB_VARIABLES]
        own_cgroup = _STEP_CGROUP.search(read_proc_file("self", "cgroup"))
        self._cgroup = own_cgroup and own_cgroup[1]
        self._members: dict[int, Member] = {}
        self._first_seen: dict[tuple[int, int], int] = {}
        """By pid and inode: the number of the sample that first listed the process."""
        self._sample_count = 0

    def sample(self) -> dict[int, Member]:
        """Read the processes. A parent comes before its children."""
        count = self._sample_count = self._sample_count + 1
        self._first_seen = {key: self._first_seen.get(key, count) for key in list_pids().items()}
        looks_at_all = count % _RECHECK_EVERY == 0
        others = (pid for (pid, _), seen in self._first_seen.items() if looks_at_all or count - seen < _NEW_FOR_SAMPLES)
        pids = {*self._members, *filter(_is_own, others)}
        readings = sorted(filter(None, map(read_process, pids)), key=lambda each: (each.started_after_boot_s, each.pid))
        before, self._members = self._members, {}
        for reading in readings:
            old = before.get(reading.pid)
            if old is not None and old.reading.started_after_boot_s != reading.started_after_boot_s:
                old = None
            # A new name shows an exec, which may have brought new variables.
            is_unchanged = old is not None and old.reading.name == reading.name
            member = old if is_unchanged else (self._identify(reading) or old)
            if member is not None and reading.state != "exited":
                self._members[reading.pid] = member._replace(reading=reading)
        return self._members

    def _identify(self, reading: ProcessReading) -> Member | None:
        environment = read_environment(reading.pid, (*_VARIABLES, SAMPLER_VARIABLE))
        if SAMPLER_VARIABLE in environment or reading.name == "slurmstepd":
            return None
        if [environment.get(name) for name in _JOB_VARIABLES] == self._job:
            step = environment.get("SLURM_STEP_ID", "")[:20]
            return Member(reading, _SPECIAL_STEPS.get(step, step), environment)
        parent = self._members.get(reading.parent)
        if parent is not None:
            return parent._replace(reading=reading)
        cgroup = self._cgroup and _STEP_CGROUP.search(read_proc_file(reading.pid, "cgroup"))
        if cgroup and cgroup[1] == self._cgroup:
            return Member(reading, cgroup[2].decode(), environment)
        return None


def _is_own(pid: int) -> bool:
    try:
        return os.stat(f"/proc/{pid}").st_uid == os.getuid()
    except OSError:
        return False


def ranks_of(members: Mapping[int, Member]) -> dict[int, int | None]:
    """Return each process's rank. In a step where a launcher gives ranks, Slurm's tasks are only its helpers."""
    ranks = {pid: find_rank(member.environment, trusts_slurm=False) for pid, member in members.items()}
    launched = {members[pid].step for pid, rank in ranks.items() if rank is not None}
    for pid, member in members.items():
        if member.step.isdecimal() and member.step not in launched:
            ranks[pid] = find_rank(member.environment, trusts_slurm=True)
    return ranks
