"""Every Slurm command that the source runs, apart from sacct and srun. None of them changes anything."""

from collections.abc import Collection, Iterable, Sequence

from jobtop.sources.slurm.client import SlurmCommand
from jobtop.sources.slurm.records import (
    JobRecord,
    NodeRecord,
    PendingRecord,
    StepRecord,
    UsageRecord,
    field_names,
    listing_format,
)
from jobtop.sources.slurm.scontrol_jobs import TIME_MARK

# --local saves asking whether the cluster is part of a federation.
_LISTING = ("--all", "--local", "--noconvert")
_JOBS = ("squeue", *_LISTING, "--states=all", "-O", listing_format(JobRecord))
_SSTAT = ("sstat", "--noheader", "--parsable2", "--noconvert")

NODES = SlurmCommand(("sinfo", *_LISTING, "--Node", "-O", listing_format(NodeRecord)), requests=2, purpose="nodes")
OWN_JOBS = SlurmCommand((*_JOBS, "--me"), requests=2, purpose="own jobs")
ALL_JOBS = SlurmCommand(_JOBS, requests=2, purpose="all jobs")
STATISTICS = SlurmCommand(("sdiag",), requests=1, purpose="the controller's statistics")
CONFIG = SlurmCommand(("scontrol", "show", "config"), requests=2, purpose="the configuration", is_local=True)
ALL_ALLOCATIONS = SlurmCommand(
    ("scontrol", "--all", "--local", "--details", "show", "job"), requests=2, purpose="GPUs of all jobs"
)
SHORT_QUEUE = SlurmCommand(
    ("scontrol", "--all", "--local", "show", "job"),
    requests=1,
    purpose="all jobs, if they are few",
    time_mark=TIME_MARK,
    max_bytes=2**20,
)
SHORT_QUEUE_WITH_GPUS = ALL_ALLOCATIONS._replace(time_mark=TIME_MARK, max_bytes=SHORT_QUEUE.max_bytes)
CLUSTER_CONFIG = CONFIG._replace(argv=("scontrol", "--local", "show", "config"), is_local=False)
PARTITIONS = SlurmCommand(("scontrol", "--all", "--oneliner", "show", "partition"), requests=1, purpose="partitions")
RESERVATIONS = SlurmCommand(("scontrol", "--oneliner", "show", "reservation"), requests=1, purpose="reservations")
QOS_FLAGS = SlurmCommand(
    ("sacctmgr", "--noheader", "--parsable2", "show", "qos", "format=Name,Flags"),
    requests=0,
    purpose="the flags of each QOS",
    timeout_s=3,
    server="slurmdbd",
)


def limits(user: str) -> SlurmCommand:
    """Return the command that shows the limits of every QOS and of a user's accounts, with their use."""
    argv = ("scontrol", "show", "assoc_mgr", f"users={user}", "flags=assoc,qos")
    return SlurmCommand(argv, requests=1, purpose=f"limits of {user}")


def pending_jobs(partitions: str) -> SlurmCommand:
    """Return the command that lists everyone's pending jobs in some partitions."""
    argv = ("squeue", *_LISTING, "--states=pending", f"--partition={partitions}", "-O", listing_format(PendingRecord))
    return SlurmCommand(argv, requests=2, purpose=f"pending jobs in {partitions}")


def priorities(raw_ids: Iterable[str], letters: Iterable[str]) -> SlurmCommand:
    """Return the command that shows some factors of jobs' priorities, after each one's id and partition."""
    ids, layout = ",".join(raw_ids), "|".join(f"%{letter}" for letter in ("i", "r", *letters))
    argv = ("sprio", "--local", "--noheader", f"--jobs={ids}", f"--format={layout}")
    return SlurmCommand(argv, requests=1, purpose=f"priority of {ids}")


def script(raw_id: str) -> SlurmCommand:
    """Return the command that prints a job's script."""
    return SlurmCommand(("scontrol", "write", "batch_script", raw_id, "-"), requests=1, purpose=f"script of {raw_id}")


def jobs(numbers: Iterable[str]) -> SlurmCommand:
    """Return the command that lists jobs by number, whoever owns them."""
    ids = ",".join(sorted(numbers))
    return SlurmCommand((*_JOBS, f"--jobs={ids}"), requests=2, purpose=f"job {ids}")


def steps(numbers: Iterable[str]) -> SlurmCommand:
    """Return the command that lists the steps of jobs."""
    ids = ",".join(sorted(numbers))
    argv = ("squeue", *_LISTING, "--steps", f"--jobs={ids}", "-O", listing_format(StepRecord))
    return SlurmCommand(argv, requests=1, purpose=f"steps of {ids}")


def allocations(records: Sequence[JobRecord]) -> SlurmCommand:
    """Return the command that shows the GPUs that jobs were given.

    scontrol takes no list of jobs, so it asks for all of them unless one job, array or heterogeneous job covers the
    records.
    """
    numbers = set()
    for job in records:
        if job.is_heterogeneous:
            numbers.add(job.het_id)
        else:
            numbers.add(job.array_id if len(records) > 1 else job.raw_id)
    if len(numbers) > 1:
        return ALL_ALLOCATIONS
    [number] = numbers
    return SlurmCommand((*ALL_ALLOCATIONS.argv, number), requests=ALL_ALLOCATIONS.requests, purpose=f"GPUs of {number}")


def managed_steps(job: JobRecord) -> SlurmCommand:
    """Return the command that also shows the steps kept by a job's own step manager, which squeue does not list."""
    return SlurmCommand(
        ("scontrol", "--local", "--oneliner", "show", "step", job.raw_id), requests=2, purpose=f"steps of {job.id}"
    )


def usage(job: JobRecord, step_names: Collection[str]) -> SlurmCommand:
    """Return the command that reads the usage of a job's steps."""
    return _sstat(job, step_names, f"usage of {job.id}", "--format=" + ",".join(field_names(UsageRecord)))


def pids(job: JobRecord, step_names: Collection[str]) -> SlurmCommand:
    """Return the command that reads the pids of a job's steps, node by node."""
    return _sstat(job, step_names, f"pids of {job.id}", "--pidformat")


def _sstat(job: JobRecord, step_names: Collection[str], purpose: str, format_option: str) -> SlurmCommand:
    if not job.is_last_task:
        return SlurmCommand((*_SSTAT, format_option, "--allsteps", f"--jobs={job.raw_id}"), requests=3, purpose=purpose)
    # An array's last task has the array's own number, by which sstat would contact every node of every task.
    ids = [f"{job.raw_id}.{name}" for name in sorted(step_names, key=lambda name: name == "extern")][:4]
    return SlurmCommand((*_SSTAT, format_option, f"--jobs={','.join(ids)}"), requests=3 * len(ids), purpose=purpose)
