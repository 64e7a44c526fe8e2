"""Every command that the source runs. None of them changes anything."""

from collections.abc import Collection, Iterable

from jobtop.sources.slurm.commands import Command
from jobtop.sources.slurm.records import JobRecord, NodeRecord, StepRecord, UsageRecord, field_names, listing_format

# --local saves asking whether the cluster is part of a federation.
_LISTING = ("--noheader", "--all", "--local", "--noconvert")
_JOBS = ("squeue", *_LISTING, "--states=all", "-O", listing_format(JobRecord))
_SSTAT = ("sstat", "--noheader", "--parsable2", "--noconvert")

NODES = Command(("sinfo", *_LISTING, "--Node", "-O", listing_format(NodeRecord)), 2, "nodes")
OWN_JOBS = Command((*_JOBS, "--me"), 2, "own jobs")
ALL_JOBS = Command(_JOBS, 2, "all jobs")
STATISTICS = Command(("sdiag",), 1, "the controller's statistics")


def jobs(numbers: Iterable[str]) -> Command:
    ids = ",".join(sorted(numbers))
    return Command((*_JOBS, f"--jobs={ids}"), 2, f"job {ids}")


def steps(numbers: Iterable[str]) -> Command:
    ids = ",".join(sorted(numbers))
    words = ("squeue", *_LISTING, "--steps", f"--jobs={ids}", "-O", listing_format(StepRecord))
    return Command(words, 1, f"steps of {ids}")


def usage(job: JobRecord, step_names: Collection[str]) -> Command:
    return _sstat(job, step_names, f"usage of {job.id}", "--format=" + ",".join(field_names(UsageRecord)))


def pids(job: JobRecord, step_names: Collection[str]) -> Command:
    return _sstat(job, step_names, f"pids of {job.id}", "--pidformat")


def _sstat(job: JobRecord, step_names: Collection[str], purpose: str, form: str) -> Command:
    if not (job.is_of_array and job.raw_id == job.array_id):
        return Command((*_SSTAT, form, "--allsteps", f"--jobs={job.raw_id}"), 3, purpose)
    # An array's last task has the array's own number, by which sstat would call on every node of every task.
    ids = [f"{job.raw_id}.{name}" for name in sorted(step_names, key=lambda name: name == "extern")][:4]
    return Command((*_SSTAT, form, f"--jobs={','.join(ids)}"), 3 * len(ids), purpose)
