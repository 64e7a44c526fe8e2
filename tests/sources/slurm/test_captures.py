"""What two releases of Slurm really printed, through the whole source."""

from collections import Counter

import pytest

from jobtop.sources.slurm.client import SlurmOutput
from jobtop.sources.slurm.steps import NO_ACCESS
from tests.sources.slurm.replay import DATA, captured


def fields(row, *names):
    return tuple(row[name] for name in names)


@pytest.mark.parametrize("line", (DATA / "node-counts.tsv").read_text().splitlines()[1:], ids=lambda line: line[:24])
def test_each_node_is_counted_once(site, line):
    path, _, total, counts = line.split("\t")
    site.nodes = captured(path)
    expected = {state: int(count) for state, count in (pair.split("=") for pair in counts.replace("-", "_").split())}
    assert +Counter(site.start().cluster.nodes.counts) == expected | {"total": int(total)}


def test_nodes_carry_their_allocation(capture):
    node = capture.start().by_id("nodes")["g01"]
    assert fields(node, "groups", "cpus_used", "cpus", "gpus_used", "gpus") == (("all", "gpu"), 3, 8, 3, 4)
    assert fields(node, "memory_used_bytes", "memory_bytes", "reason") == (300 * 2**20, 4000 * 2**20, None)
    assert capture.cluster.state_names == {"to_be_removed": "draining"}


def test_nodes_on_their_way_out_are_draining(capture):
    capture.nodes = captured(f"{capture.version}/nodes-states-a.txt")
    nodes = capture.start().rows("nodes")
    leaving = [node["id"] for node in nodes if node["state"] == "to_be_removed"]
    assert len(leaving) == 2
    assert [node["id"] for node in nodes if node["detail"].startswith("draining")] == leaving


def test_odd_names_lose_nothing_and_forge_nothing(capture):
    jobs = capture.start().by_id("jobs")
    assert [jobs[str(id)]["name"] for id in range(15, 27)] == [
        *("two words", "a|b|c", "line1\n999|forged|RUNNING", "résumé 解析 🚀", "esc\x1b[31mred\x1b[0m"),
        *("unit\x1fsep\x1erec", "tab\there", "[bold]x[/nope]", "k JobState=FAILED", 'q"uo\\te', "bad��byte", "L" * 300),
    ]
    assert {jobs[str(id)]["state"] for id in range(15, 27)} == {"pending"}
    assert "999" not in jobs


def test_states_reasons_and_times(capture):
    jobs = capture.start().by_id("jobs")
    assert fields(jobs["8"], "state", "detail", "exit", "time_limit_s") == ("failed", "TIMEOUT", "signal 15", 60)
    assert jobs["8"]["ended"] - jobs["8"]["started"] == 87
    assert fields(jobs["13"], "reason", "started", "exit") == ("BeginTime", None, None)
    assert jobs["13"]["expected_start"] == jobs["13"]["submitted"] + 86400
    assert fields(jobs["3"], "cpus", "memory_limit_bytes", "time_limit_s", "ended") == (2, 200 * 2**20, 172_800, None)
    assert jobs["12"]["queue"] == "cpu,gpu"


def test_arrays_and_heterogeneous_jobs_are_found_by_every_id(capture):
    jobs = capture.start().by_id("jobs")
    assert fields(jobs["2"], "work_total", "work_done", "time_limit_s") == (14, 0, None)
    assert jobs["2"]["detail"].startswith("2 RUNNING, 12 PENDING, 2 at a time")
    assert fields(jobs["14"], "state", "work_total") == ("pending", 26)
    found = {name: list(capture.by_id("jobs", name)) for name in ("2", "2_3", "28", "10", "10+1", "11")}
    assert found == {
        "2": ["2", "2_0", "2_3"],
        "2_3": ["2_3"],
        "28": ["2_3"],
        "10": ["10+0", "10+1"],
        "10+1": ["10+1"],
        "11": ["10+1"],
    }


def test_steps_are_processes_and_phases(capture):
    job, rss, age_s = {"22.05": ("1", 201_805_824, 370), "25.11": ("31", 201_465_856, 9)}[capture.version]
    processes = capture.start(watch=[job]).by_id("processes")
    assert [id for id, row in processes.items() if row["role"] == "step"] == [f"{job}.1", f"{job}.batch"]
    assert fields(processes[f"{job}.1"], "name", "state", "rss_bytes", "reason") == ("solve", "running", rss, None)
    pids = {row["node"]: row["pid"] for row in processes.values() if row["name"] == "solve"}
    assert pids == {"22.05": {"n[01-02]": None, "n01": 13751, "n02": 13749}, "25.11": {"n02": 10781}}[capture.version]
    phase = capture.by_id("phases")[f"{job}.1"]
    assert fields(phase, "duration_s", "rss_bytes") == (age_s, rss)
    assert phase["cpu_percent"] == pytest.approx(400 / age_s, rel=0.03)


def test_usage_of_another_s_job_says_no_access_and_is_asked_for_once(capture):
    refusal = (DATA / capture.version / "sstat-not-owner.stderr").read_text()
    capture.overrides["sstat"] = SlurmOutput(0, "", refusal.splitlines())
    [step] = capture.start(watch=["3"]).wait(100).rows("processes")
    assert fields(step, "id", "node", "rss_bytes", "reason") == ("3.batch", "g01", None, NO_ACCESS)
    assert capture.job_ids_given_to("sstat") == ["3"]


def test_sdiag_gives_labelled_averages_and_no_user_s_name(capture):
    def averages():
        return [row for row in capture.rows("exchanges") if row["name"].startswith("average ")]

    capture.start("slurm:all")
    first = {row["name"]: row["elapsed_s"] for row in averages()}
    expected = {"22.05": (0.000854, 0.002876, 0.000745), "25.11": (0.00021, 0.002031, 0.001198)}[capture.version]
    assert fields(first, "average REQUEST_JOB_INFO", "average scheduler cycle", "average backfill cycle") == expected
    assert "user01" not in str(averages())
    old = "REQUEST_JOB_INFO                        ( 2003) count:"
    count, total = {"22.05": (77, 65791), "25.11": (14, 2939)}[capture.version]
    capture.sdiag = capture.sdiag.replace(f"{old}{count}", f"{old}{count + 4}").replace(f":{total}", f":{total + 8000}")
    capture.wait(70)
    [row] = averages()[len(first) :]
    assert fields(row, "elapsed_s", "details") == (0.002, "calls: 4 since the last poll")


def test_a_large_queue_is_reported_once_and_then_only_as_it_changes(site):
    site.jobs = captured("scale/jobs.txt.gz")
    jobs = site.start("slurm:all", settle_s=10).cluster.jobs.by_id
    assert (jobs["2"].work_total, jobs["3"].work_total, len(jobs)) == (50_000, 10_000, 7852)
    stream = site.session.fleet.streams[0]
    before = stream.accepted
    site.jobs[2] |= {"State": "FAILED"}
    site.wait(70)
    assert (jobs["3_7811"].state, jobs["3"].work_error) == ("failed", 1)
    assert stream.accepted - before < 30
