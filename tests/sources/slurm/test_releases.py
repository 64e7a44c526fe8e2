"""What differs in older and newer releases of Slurm, and at sites with several clusters."""

import pytest

from jobtop.sources.slurm.client import SlurmOutput
from jobtop.sources.slurm.steps import ANOTHER_CLUSTER
from jobtop.views.health import cluster_problem
from tests.sources.slurm.replay import CAPTURED_AT, job_row, node_row, step_row

GIB = 2**30
SHORT_STATES = {
    "free": "idle reserved perfctrs",
    "busy": "allocated allocated+ mixed completing allocated$",
    "to_be_removed": "draining failing mixed@ reboot idle%",
    "down": "down drained drained* fail maint down~",
    "lost": "idle* down* allocated* draining* unknown",
    "asleep": "idle~",
    "deploying": "idle#",
    "configuring": "allocated# mixed~",
}
CGROUP_V2 = {"SLURM_VERSION": "23.11.9", "JobAcctGatherType": "jobacct_gather/cgroup", "CgroupPlugin": "autodetect"}


def findings(site):
    return [row["finding"] for row in site.rows("findings")]


def usage(step, cpu_s=0, mem="1M", disk=0, pages=0):
    totals = f"cpu={cpu_s // 60}:{cpu_s % 60:02},fs/disk={disk},mem={mem},pages={pages}"
    return {"JobID": step, "Nodelist": "n01", "NTasks": "8", "TRESUsageInTot": totals}


def test_20_11_has_only_the_short_states(site):
    expected = {word: state for state, words in SHORT_STATES.items() for word in words.split()}
    site.unknown_fields = {"StateComplete", "SLUID"}
    site.nodes = [node_row(f"n{number}", StateLong=word) for number, word in enumerate(expected)]
    nodes = site.start().rows("nodes")
    assert {node["detail"]: node["state"] for node in nodes} == expected
    assert [node["detail"] for node in nodes if node["locked"]] == ["reserved"]
    assert {link.state for link in site.cluster.links.values()} == {"up"}
    assert {row["warning"] for row in site.rows("exchanges")} == {None}


def test_any_other_unknown_field_is_a_failure_that_names_the_oldest_version(site):
    site.unknown_fields, site.jobs = {"HetJobID"}, [job_row(1)]
    reason = cluster_problem(site.start().cluster, "jobs").reason
    assert (reason, site.rows("jobs")) == ("squeue has no field HetJobID; jobtop needs Slurm 20.11 or later", [])


@pytest.mark.parametrize(
    ("config", "activity", "is_alarm"),
    [
        (CGROUP_V2, {"disk": 90 * GIB}, False),
        (CGROUP_V2, {"pages": 50_000}, False),
        (CGROUP_V2, {"disk": GIB // 10, "pages": 200}, True),
        (CGROUP_V2 | {"SLURM_VERSION": "23.02.8"}, {"disk": 90 * GIB}, True),
        (CGROUP_V2 | {"CgroupPlugin": "cgroup/v1"}, {"disk": 90 * GIB}, True),
        (CGROUP_V2 | {"JobAcctGatherType": "jobacct_gather/linux"}, {"disk": 90 * GIB}, True),
        (CGROUP_V2 | {"SLURM_VERSION": "25.11.7", "JobAcctGatherParams": "no_file_cache"}, {"disk": 90 * GIB}, True),
        ({}, {"disk": 90 * GIB}, False),
    ],
)
def test_memory_is_an_alarm_unless_file_cache_would_explain_it(site, config, activity, is_alarm):
    site.config, site.jobs = config, [job_row(1, **{"tres-alloc": "mem=16G"})]
    site.steps, site.usage = [step_row("1.batch")], [usage("1.batch", mem="16G", **activity)]
    assert len(findings(site.start(watch=["1"]).wait(100))) == is_alarm
    assert site.by_id("processes")["1.batch"]["rss_bytes"] == 16 * GIB
    assert sum("config" in words for _, words in site.calls) == 1


def with_step_manager(site, job_id="7"):
    site.config["SLURM_VERSION"] = "24.05.8"
    site.jobs = [job_row(job_id, NumCPUs=8)]
    site.steps = [step_row(f"{job_id}.{name}", TimeUsed="1:00") for name in ("batch", "extern")]
    site.managed_steps = [step_row(f"{job_id}.0", StepName="so lve", NumTasks=8)]
    site.usage = [usage("7.batch"), {"JobID": "7.extern", "TRESUsageInTot": "energy=0"}, usage("7.0", 480, "2G")]


@pytest.mark.parametrize("job_id", ["7", "7_3"])
def test_a_step_that_only_its_job_s_step_manager_knows(site, job_id):
    with_step_manager(site, job_id)
    step = site.start(watch=[job_id]).by_id("processes")[f"{job_id}.0"]
    assert (step["name"], step["rss_bytes"], step["cpu_percent"]) == ("so lve", 2 * GIB, pytest.approx(800, rel=0.02))
    assert (site.by_id("phases")[f"{job_id}.0"]["started"], findings(site)) == (CAPTURED_AT - 60, [])
    step = site.wait(70).by_id("processes")[f"{job_id}.0"]
    assert (step["state"], step["cpu_percent"]) == ("running", 0)
    assert "using 0.0 of its 8 CPUs (0%)" in findings(site)
    # sstat passes over a step that has finished on one of its nodes.
    del site.usage[2]
    assert site.wait(70).by_id("processes")[f"{job_id}.0"]["state"] == "running"
    site.managed_steps = []
    assert site.wait(70).by_id("processes")[f"{job_id}.0"]["state"] == "ended"
    assert site.most_requests_in(60) <= 30


def test_without_scontrol_such_a_step_has_its_usage_and_no_invented_times(site):
    with_step_manager(site)
    site.overrides["scontrol"] = SlurmOutput(1, "", ["error: Socket timed out"])
    step = site.start(watch=["7"], interval_s=10).by_id("processes")["7.0"]
    assert [step[name] for name in ("node", "rss_bytes", "cpu_percent", "run_s")] == ["n01", 2 * GIB, None, None]
    assert (site.by_id("phases")["7.0"]["duration_s"], findings(site)) == (None, [])
    site.usage[2] = usage("7.0", 560)
    assert site.wait(10).by_id("processes")["7.0"]["cpu_percent"] == pytest.approx(800, rel=0.15)
    del site.usage[2]
    assert site.wait(12).by_id("processes")["7.0"]["state"] == "ended"


@pytest.mark.parametrize(
    ("variable", "asked", "note"),
    [
        ("Demo", "Demo", None),
        ("other", "other", None),
        ("other,demo", "other", "of SLURM_CLUSTERS, only other is shown"),
        ("all", None, "of SLURM_CLUSTERS, only the local cluster is shown"),
        ("", None, None),
    ],
)
def test_slurm_clusters_chooses_the_cluster_and_sstat_reads_no_other_s_job(site, monkeypatch, variable, asked, note):
    monkeypatch.setenv("SLURM_CLUSTERS", variable)
    site.jobs, site.steps, site.usage = [job_row(1)], [step_row("1.0")], [usage("1.0")]
    [step] = site.start(watch=["1"]).rows("processes")
    assert [site.clusters_asked[program] for program in ("sinfo", "squeue", "scontrol")] == [asked, asked, None]
    assert (step["rss_bytes"], step["reason"]) == ((None, ANOTHER_CLUSTER) if asked == "other" else (2**20, None))
    assert site.cluster.notes == (dict.fromkeys(("nodes", "jobs"), note) if note else {})
