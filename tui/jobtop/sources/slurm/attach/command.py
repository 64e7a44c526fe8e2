"""The srun command that starts the samplers. It is the only command of jobtop's that changes anything."""

import os
import re

from jobtop.sampling.slurm_job import SAMPLER_VARIABLE
from jobtop.sources.slurm.gres import gpu_count
from jobtop.sources.slurm.jobs import job_event, node_count
from jobtop.sources.slurm.records import SAMPLER_STEP_NAME, JobRecord
from jobtop.sources.slurm.site_config import SiteConfig

MAX_NODES = 256
PYTHONS = ("/usr/bin/python3", "python3", "/usr/libexec/platform-python")
"""The interpreters to try. The node's own comes first, since one on a shared file system may hang."""
_SHARES_GPUS_FROM = (22, 5)
"""The first release in which an overlapping step does not keep the job's own steps from its GPUs."""
_CHANGES_THE_STEP = re.compile(
    r"SLURM_(?!CONF$|CONF_SERVER$|JWT$).*|(SLURMD|SRUN|PMI|PMIX|OMPI|JOBTOP)_.*|RANK|CUDA_VISIBLE_DEVICES"
)
_READ_PROGRAM = "import signal, sys; signal.alarm(30); exec(eval(sys.stdin.buffer.readline()))"
_SCRIPT = """
trap '' HUP INT QUIT PIPE USR1 USR2 XCPU; trap : TERM;
fail() { printf '\\n{"type":"failure","node":"%s","reason":"%s"}\\n' "$SLURMD_NODENAME" "$1"; exit 0; };
for python; do
    if "$python" -ISc 'import sys; sys.exit(sys.version_info < (3, 6))' </dev/null >/dev/null 2>&1; then
        "$python" -ISc 'READ_PROGRAM' 2>/dev/null && exit 0;
        fail "the sampler ended with status $?";
    fi;
done;
fail "no python3 of 3.6 or later"
""".replace("READ_PROGRAM", _READ_PROGRAM)
"""The shell script that finds a Python and runs the sampler in it, ignoring signals that are meant for the job.

It exits 0 whatever happens to Python, or the job's derived exit code would show it.
"""


def sampled_node_count(job: JobRecord) -> int:
    """Return on how many of its nodes a job is sampled."""
    return min(node_count(job), MAX_NODES)


def srun_command(job: JobRecord, config: SiteConfig) -> list[str]:
    """Return the command. It reads `program_line` from its input, and then a line at least every few seconds."""
    count = sampled_node_count(job)
    return [
        "srun",
        *_job_options(job),
        "--overlap",
        *(f"--nodes={count}", f"--ntasks={count}", "--ntasks-per-node=1", "--cpus-per-task=1", "--mem=0"),
        *_gpu_options(job, config),
        *("--mpi=none", "--cpu-bind=none", "--chdir=/", "--immediate=10", "--quiet"),
        # One sampler's end must not end the others.
        *("--wait=0", "--kill-on-bad-exit=0", "--no-kill"),
        f"--job-name={SAMPLER_STEP_NAME}",
        *("/bin/sh", "-c", " ".join(_SCRIPT.split()), SAMPLER_STEP_NAME, *PYTHONS),
    ]


def srun_environment() -> dict[str, str]:
    """Return the user's environment, which may be how python3 is found, without srun's settings and jobtop's tokens."""
    kept = {name: value for name, value in os.environ.items() if not _CHANGES_THE_STEP.fullmatch(name)}
    return kept | {SAMPLER_VARIABLE: "1"}


def _job_options(job: JobRecord) -> list[str]:
    if job.is_heterogeneous:
        return [f"--jobid={job.het_id}", f"--het-group={job.id.partition('+')[2]}"]
    return [f"--jobid={job.raw_id}"]


def _gpu_options(job: JobRecord, config: SiteConfig) -> list[str]:
    if config.version < _SHARES_GPUS_FROM:
        return ["--gres=none"]
    # A step gets all the job's GPUs, unless the job asked for them by the task.
    gpus = job_event(job).gpus
    return [f"--gpus={gpus:.0f}"] if gpus and gpu_count(job.per_task) and node_count(job) <= MAX_NODES else []
