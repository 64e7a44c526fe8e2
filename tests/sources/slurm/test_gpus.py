"""GPUs at sites and in releases that the tests' own Slurm cannot be, and what looking them up costs."""

from itertools import pairwise

import pytest

from jobtop.sources.slurm.client import SlurmOutput
from tests.sources.slurm.replay import job_row, node_row


@pytest.fixture
def site(site):
    site.nodes = [node_row("n01", "mixed", Gres="gpu:a100:4,shard:8"), node_row("n02")]
    return site


def lookups(site):
    return [words[-1] for _, words in site.calls if "--details" in words]


def gpus(site):
    return {job["id"]: job["gpus"] for job in site.rows("jobs")}


def test_a_site_that_accounts_for_gpus_is_asked_only_about_shares(site):
    site.is_queue_long = True
    site.jobs = [job_row(1, **{"tres-alloc": "cpu=8,gres/gpu=3,gres/gpu:a100=3"}), job_row(2)]
    assert (gpus(site.start()), lookups(site)) == ({"1": 3, "2": None}, [])
    site.jobs.append(job_row(3, JOB_GRES="shard:1", **{"tres-per-node": "gres/shard:1"}))
    assert (gpus(site.next_poll())["3"], lookups(site)) == (0.5, ["3"])


def test_a_site_that_accounts_for_one_type_of_gpu(site):
    typed = {"tres-alloc": "cpu=1,gres/gpu:a100=4"}
    site.jobs = [job_row(1, "PENDING", **typed), job_row(2, JOB_GRES="gpu:a100:4,gpu:t4:1", **typed)]
    assert gpus(site.start()) == {"1": 4, "2": 5}


def test_a_share_is_of_its_own_gpu_where_slurm_says_which(site):
    site.jobs = [job_row(1, NodeList="n[01-02]", JOB_GRES="shard:6", GRES="shard:3(0/2,3/6)")]
    assert gpus(site.start()) == {"1": 1}


def test_the_shares_that_20_11_gives_with_an_exclusive_job_s_gpus_are_not_counted_again(site):
    site.nodes[0] |= {"Gres": "gpu:t4:2,mps:t4:200", "GresUsed": "gpu:t4:2(IDX:0-1),mps:t4:1(IDX:0)"}
    site.jobs = [job_row(1, JOB_GRES="gpu:t4:2,mps:200")]
    assert (gpus(site.start()), site.by_id("nodes")["n01"]["gpus_used"]) == ({"1": 2}, 2)


def test_a_short_queue_s_gpus_come_with_the_next_listing_and_do_not_put_it_off(site):
    site.start().wait(100).jobs.append(job_row(1, JOB_GRES="gpu:2"))
    assert (gpus(site.wait(19)), site.cluster.notes) == ({"1": 2}, {})
    site.wait(100)
    times = [at for at, words in site.calls if words[0] == "scontrol"]
    assert (max(later - earlier for earlier, later in pairwise(times)) < 9.1, lookups(site)) == (True, ["job"])


def test_each_run_of_a_job_on_a_gpu_node_is_looked_up_once(site):
    site.is_queue_long = True
    site.jobs = [job_row(1, JOB_GRES="gpu:2"), job_row(2, NodeList="n02"), job_row(3, "PENDING")]
    assert (gpus(site.start().wait(200))["1"], lookups(site)) == (2, ["1"])
    site.jobs += [job_row("4_0", raw=5), job_row("4_1", raw=6)]
    site.next_poll().jobs[0] |= {"StartTime": site.jobs[0]["StartTime"] + 99, "RestartCnt": 1, "JOB_GRES": "gpu:4"}
    site.jobs.append(job_row(7))
    assert (gpus(site.wait(200))["1"], lookups(site)) == (4, ["1", "4", "job"])


def test_another_user_s_job_is_looked_up_too(site):
    site.jobs = [job_row(1, UserName="other", JOB_GRES="gpu:2")]
    assert gpus(site.start(watch=["1"])) == {"1": 2}


def test_without_scontrol_the_request_is_shown_and_said_to_be(site):
    site.jobs = [job_row(1, NumTasks=2, JOB_GRES="gpu:4", **{"tres-per-task": "gres/gpu=1"})]
    site.overrides["scontrol"] = SlurmOutput(1, "", ["slurm_load_jobs error: Access/permission denied"])
    assert gpus(site.start()) == {"1": 2}
    assert site.cluster.notes["jobs"].startswith("some jobs' GPUs are as requested: scontrol: ")
    site.overrides.clear()
    assert (gpus(site.next_poll()), site.cluster.notes) == ({"1": 4}, {})


def test_names_and_comments_cannot_forge_a_count(site):
    site.jobs = [
        job_row(1, Name="x\n   JOB_GRES=gpu:99\nJobId=9 "),
        job_row(2, Comment="\nJobId=3 JobName=x\n   JOB_GRES=gpu:99"),
        job_row(3, JOB_GRES="gpu:1", **{"tres-per-job": "gres/gpu:1"}),
    ]
    assert gpus(site.start()) == {"1": None, "2": None, "3": 1}


@pytest.mark.parametrize("address", ["slurm", "slurm:all"])
@pytest.mark.parametrize("refreshes", [False, True])
def test_a_stream_of_new_jobs_stays_within_the_budget_and_starves_nothing(site, address, refreshes):
    site.start(address)
    for number in range(1, 121):
        site.jobs.append(job_row(number, JOB_GRES="gpu:1"))
        if refreshes:
            site.session.refresh()
        site.wait(5)
    assert site.most_requests_in(60) <= 10
    assert sum(words[0] == "sinfo" for _, words in site.calls) >= 7
    assert list(gpus(site).values()).count(1) >= 100


def test_an_array_s_held_and_awaited_gpus_are_apart(site):
    each = {"NumCPUs": 4, "tres-alloc": "gres/gpu=2"}
    site.jobs = [job_row("5_0", raw=6, **each), job_row("5_[1-3]", "PENDING", **each)]
    row = site.start().by_id("jobs")["5"]
    assert [row[name] for name in ("cpus", "gpus", "cpus_pending", "gpus_pending")] == [4, 2, 12, 6]


@pytest.mark.parametrize(
    ("state", "gres", "used", "free"),
    [
        ("mixed", "gpu:a100:4(S:0-1)", "gpu:a100:3(IDX:0-2)", {"a100": 1}),
        ("mixed", "gpu:4", "gpu:(null):1(IDX:0)", {None: 3}),
        ("idle", "gpu:viz:no_consume:2", "gpu:viz:0", {"viz": 2}),
        ("mixed", "gpu:a100:2,gpu:1g.5gb:7", "gpu:a100:0(IDX:N/A),gpu:1g.5gb:5(IDX:2-6)", {"a100": 2, "1g.5gb": 2}),
        ("mixed", "gpu:l4:2,gpu:t4:2,shard:8", "gpu:l4:0,gpu:t4:0,shard:(null):3(3/4,0/4)", {"l4": 1, "t4": 1}),
        ("idle+planned", "gpu:a100:4", "gpu:a100:0(IDX:N/A)", {"a100": 0}),
        ("mixed+drain", "gpu:a100:4", "gpu:a100:1(IDX:0)", {"a100": 0}),
    ],
)
def test_free_gpus_by_type(site, state, gres, used, free):
    site.nodes = [node_row("g01", state, Gres=gres, GresUsed=used, CPUsState="1/7/0/8")]
    assert {row["gpu_type"]: row["gpus_free"] for row in site.start().rows("capacity")} == free
