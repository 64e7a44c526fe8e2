"""What sstat alone shows of an idle rank and of GPUs, on a clock that jumps."""

import time

import pytest

from tests.sources.slurm.replay import CAPTURED_AT, job_row, step_row


def clock(seconds):
    return f"{int(seconds) // 3600:02}:{int(seconds) // 60 % 60:02}:{int(seconds) % 60:02}"


def run_for(site, seconds, cpu_of_ranks, gpus=""):
    """Let time pass, with each rank's CPU time a function of the step's age."""
    for _ in range(seconds // 5):
        age_s = time.time() - (CAPTURED_AT - 60)
        used = cpu_of_ranks(age_s)
        least = used.index(min(used))
        site.steps = [step_row("7.0", Nodes="n[01-03]", NumTasks=3, StepName="solve", TimeUsed=clock(age_s))]
        totals = f"cpu={clock(sum(used))},mem=9M{gpus}"
        fields = {"MinCPU": clock(used[least]), "MinCPUNode": f"n0{least + 1}", "MinCPUTask": str(least)}
        site.usage = [{"JobID": "7.0", "NTasks": "3", "TRESUsageInTot": totals, **fields}]
        site.wait(5) if hasattr(site, "session") else site.start(watch=["7"], settle_s=5)
    return [row["finding"] for row in site.rows("findings")]


@pytest.fixture
def site(site):
    site.jobs = [job_row(7, NodeList="n[01-03]", NumNodes=3)]
    return site


def test_a_rank_that_never_worked_is_named_at_the_first_poll_and_goes_when_it_starts(site):
    sentence = "rank 2 on n03 has used no CPU for 1m, while the others work"
    assert run_for(site, 5, lambda age_s: [age_s, age_s, 0]) == [sentence]
    assert site.by_id("processes")["7.0:2"]["rank"] == 2
    assert run_for(site, 70, lambda age_s: [age_s, age_s, age_s - 60]) == []
    assert "7.0:2" not in site.by_id("processes")


def test_a_rank_that_hangs_is_idle_only_from_when_it_was_seen_to_stop(site):
    def hangs_at_100(age_s):
        return [age_s, min(age_s - 1, 100), age_s]

    assert run_for(site, 90, hangs_at_100) == []
    assert run_for(site, 150, hangs_at_100) == ["rank 1 on n02 has used no CPU for 2m, while the others work"]


@pytest.mark.parametrize("cpu_of_ranks", [lambda _: [1, 0, 0], lambda age_s: [age_s, age_s, age_s / 10]])
def test_neither_a_step_that_sleeps_nor_a_slow_rank_is_an_idle_rank(site, cpu_of_ranks):
    assert run_for(site, 300, cpu_of_ranks) == []


@pytest.mark.parametrize(
    ("version", "gpus", "percent"), [("24.11.1", 6, 25), ("23.11.4", 3, 50), ("23.11.4", 6, None), ("24.11.1", 0, None)]
)
def test_slurm_s_own_gpu_figures_are_used_where_they_are_true(site, version, gpus, percent):
    site.config["SLURM_VERSION"] = version
    site.jobs[0]["tres-alloc"] = f"cpu=3,gres/gpu={gpus}"
    run_for(site, 5, lambda age_s: [age_s] * 3, gpus=",gres/gpumem=8000M,gres/gpuutil=150")
    job = site.by_id("jobs")["7"]
    assert (job["gpu_percent"], job["gpu_memory_bytes"]) == (percent, percent and 8000 * 2**20)


def test_gpus_that_slurm_sees_unused_for_minutes(site):
    site.config["SLURM_VERSION"] = "24.11.1"
    site.jobs[0]["tres-alloc"] = "cpu=3,gres/gpu=6"
    unused = {"cpu_of_ranks": lambda age_s: [age_s] * 3, "gpus": ",gres/gpumem=0,gres/gpuutil=0"}
    assert run_for(site, 100, **unused) == []
    assert run_for(site, 60, **unused) == ["all 6 of its GPUs have been idle for 2m"]
