"""The job, rank and id that a process gets from its environment."""

import pytest

from jobtop.report.identity import identify

SRUN = {"SLURM_JOB_ID": "28", "SLURM_STEP_ID": "1", "SLURM_PROCID": "3", "SLURMD_NODENAME": "n2"}
ARRAY = {"SLURM_ARRAY_JOB_ID": "28", "SLURM_ARRAY_TASK_ID": "9"}


@pytest.mark.parametrize(
    ("environment", "given", "expected"),
    [
        (SRUN, None, ("28", "1:3", "1:3/6", 3, True)),
        (SRUN, "mine", ("mine", "1:3", "1:3/6", 3, False)),
        (SRUN | ARRAY, None, ("28_9", "1:3", "1:3/6", 3, True)),
        (SRUN | {"OMPI_COMM_WORLD_RANK": "7"}, None, ("28", "1:7", "1:7/6", 7, True)),
        (SRUN | {"SLURM_STEP_ID": ""}, None, ("28", "n2/5", "n2/6", None, True)),
        ({"SLURMD_NODENAME": "n2", "RANK": "captain"}, None, ("n2-5", "5", "6", None, False)),
    ],
)
def test_a_process_is_identified_from_its_environment(environment, given, expected):
    identity = identify(environment, 5, given)
    assert (
        identity.job,
        identity.process_id(5),
        identity.process_id(6),
        identity.rank,
        identity.is_scheduled,
    ) == expected
