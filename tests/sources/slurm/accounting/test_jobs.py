"""Rows that the test cluster cannot produce, written as Slurm's source prints them."""

import gzip
import os
from base64 import b64encode
from pathlib import Path

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobtop.errors import SourceError
from jobtop.sources.slurm.accounting.jobs import recorded_jobs
from jobtop.sources.slurm.accounting.log_search import named_logs, search_logs
from jobtop.sources.slurm.accounting.records import AccountingRecord, ListedRun, parse_sacct, supported_fields
from jobtop.sources.slurm.records import SEPARATOR
from tests.events import T0, fold

GIB = 2**30
BLANK = AccountingRecord._make([""] * len(AccountingRecord._fields))


def row(id="7", state="COMPLETED", start_s=0, end_s=600, **fields):
    times = {"submitted": T0 + start_s, "started": T0 + start_s, "ended": T0 + end_s, "elapsed_s": end_s - start_s}
    usual = {"exit": "0:0", "nodes": "n01", "allocated": "cpu=4,gres/gpu:a100=2,gres/gpu=2,mem=8G,node=1", **times}
    if "." in id:
        usual |= {"cpu_time": "01:00.500", "totals_in": f"cpu=00:00:58,mem={GIB}"}
    values = {name: str(value) for name, value in (usual | fields).items()}
    return BLANK._replace(**{"id": id, "raw_id": id, "state": state} | values)


def only_job(*rows, now=T0 + 700):
    [job] = recorded_jobs(rows, now)
    return job


def test_a_cgroups_kill_counts_in_any_step_and_its_signal_is_no_exit():
    killed = only_job(row(state="OUT_OF_MEMORY", exit="0:125"), row("7.batch", "OUT_OF_MEMORY", exit="0:125")).event
    assert (killed.state, killed.cause, killed.exceeded, killed.exit) == ("failed", "OUT_OF_MEMORY", "memory", None)
    went_on = only_job(row(), row("7.batch"), row("7.0", "OUT_OF_MEMORY", exit="0:125")).event
    assert (went_on.state, went_on.cause, went_on.exceeded) == ("completed", None, "memory")


def test_cpu_time_is_the_larger_figure_of_each_step():
    killed = row("7.0", "CANCELLED by 0", cpu_time="00:00.002", totals_in=f"cpu=1-00:00:01,mem={GIB}")
    assert only_job(row(), row("7.batch"), killed).event.used["cpu_s"] == 60.5 + 86401


def test_memory_is_the_largest_steps_but_advice_counts_steps_that_ran_together():
    steps = [row("7.0", end_s=300), row("7.1", end_s=300), row("7.2", start_s=300)]
    used = only_job(row(), row("7.batch", totals_in="cpu=00:00:00,mem=1M"), *steps).event.used
    assert (used["memory_bytes"], used["node_memory_bytes"], used["ranks"]) == (GIB, 2 * GIB + 2**20, 2)


def test_one_full_node_is_not_hidden_by_the_total():
    spread = {"allocated": "node=4", "task_count": 4, "largest_task_rss": 7 * GIB, "totals_in": f"mem={10 * GIB}"}
    assert only_job(row(), row("7.0", **spread)).event.used["node_memory_bytes"] == 7 * GIB


def test_a_step_that_lasted_unsampled_leaves_the_figures_unknown():
    unsampled = row("7.0", cpu_time="00:00:00", totals_in="")
    assert only_job(row(), row("7.batch"), unsampled).event.used.keys().isdisjoint({"cpu_s", "memory_bytes"})


def test_a_job_is_not_final_until_its_steps_have_ended_or_never_will():
    rows = row(), row("7.batch"), row("7.0", "RUNNING", ended="Unknown")
    assert (only_job(*rows).is_final, only_job(*rows).event.used) == (False, None)
    assert (only_job(*rows, now=T0 + 9000).is_final, only_job(*rows, now=T0 + 9000).event.used) == (
        True,
        {"elapsed_s": 600},
    )


def test_gpu_use_is_slurms_peak_or_better_the_sites_mean():
    step = row("7.batch", totals_in="cpu=00:00:01,gres/gpumem=1G,gres/gpuutil=150,mem=1G")
    event = only_job(row(), step).event
    assert (event.gpus, event.used["gpu_percent"], event.used["is_gpu_peak"]) == (2, 75, True)
    summary = {"gpus": 2, "nodes": {"n01": {"cpus": 4, "gpu_utilization": {"0": 50.5, "1": 9.5}}}}
    comment = "JS1:" + b64encode(gzip.compress(orjson.dumps(summary))).decode()
    used = only_job(row(admin_comment=comment), step).event.used
    assert (used["gpu_percent"], "is_gpu_peak" in used) == (30, False)
    for bad in ("JS1:Short", "JS1:" + b64encode(gzip.compress(b" " * 10**8)).decode()):
        assert "gpu_percent" not in only_job(row(admin_comment=bad), row("7.batch")).event.used


def test_earlier_attempts_count_but_an_older_job_with_the_same_number_does_not():
    older = row(start_s=-9_000_000, end_s=-8_999_000, name="older")
    job = only_job(older, row(state="NODE_FAIL", start_s=-50, end_s=-9), row("7.batch", "CANCELLED"), row(name="new"))
    assert (job.event.name, job.event.restarts, job.steps) == ("new", 1, [])
    assert [(run.id, run.state) for run in job.earlier_run_events()] == [("7.attempt1", "node_fail")]


@pytest.mark.parametrize(
    ("job_id", "line", "ranks", "stdout"),
    [
        ("7", "sbatch -J x -n2 --output=a.out job.sh", 2, "a.out"),
        ("7", "sbatch --parsable --cpus-per-task 4 -o a.out job.sh -n 1000", 1, "a.out"),
        ("7", "sbatch job.sh -n 1000 -o results.txt", None, ""),
        ("7", "sbatch --hold job.sh -n 1000", None, ""),
        ("7", "sbatch --mem=1G job.sh -c 2", None, ""),
        ("7", "sbatch --wrap head -n 1000", None, ""),
        ("7+0", "sbatch -n2 : -n4 job.sh", 2, ""),
        ("7+1", "sbatch -n2 : -n4 job.sh", None, ""),
    ],
)
def test_only_the_jobs_own_options_are_read_from_its_submit_line(job_id, line, ranks, stdout):
    job = only_job(row(job_id, submit_line=line), row(f"{job_id}.batch"))
    assert (job.event.used.get("ranks"), job.record.stdout) == (ranks, stdout)


def test_logs_are_slurms_own_patterns_from_24_05():
    job = only_job(row("7_3", raw_id=9, work_dir="/w", name="x", stdout="logs/%x-%A_%a.out"), row("7_3.batch"))
    assert (job.has_exact_logs, named_logs(job)) == (True, ["/w/logs/x-7_3.out"])


def test_before_that_a_file_must_have_the_id_and_have_been_written_during_the_run():
    Path("logs").mkdir()
    names = {"logs/x-7.err": 5, "logs/x-7.out": 5, "x-17.out": 5, "x-7.py": 5, "slurm-7.out": -9000, "x-7_1.out": 5}
    for name, at_s in names.items():
        Path(name).touch()
        os.utime(name, (T0 + at_s, T0 + at_s))
    found = search_logs([only_job(row(work_dir=Path.cwd()), row("7.batch"))])
    assert found == {"7": [str(Path("logs/x-7.out").resolve()), str(Path("logs/x-7.err").resolve())]}


def test_only_the_fields_that_a_release_has_are_asked_for():
    assert supported_fields(AccountingRecord, [])[-1] == "JobName"
    assert supported_fields(AccountingRecord, ["SubmitLine", "StdOut", "StdErr"])[-1] == "StdErr"


@given(st.lists(st.text(), max_size=3))
def test_any_value_comes_through_whole_and_cut_output_is_refused(values):
    output = "".join(SEPARATOR.join(["7", "a", "b", value, "cpu"]) + f"{SEPARATOR}\n" for value in ["End", *values])
    assert [run.ended for run in parse_sacct(ListedRun, 5, "a notice\n" + output)] == values
    with pytest.raises(SourceError):
        list(parse_sacct(ListedRun, 5, output.removesuffix(f"{SEPARATOR}\n")))


@given(st.lists(st.text(max_size=9) | st.sampled_from(["1", "COMPLETED", "0:9", "mem=1G"]), min_size=50, max_size=50))
def test_no_field_can_spoil_a_job(fields):
    rows = AccountingRecord("7", "7", *fields[:25]), AccountingRecord("7.0", "7.0", *fields[25:])
    for job in recorded_jobs([each._replace(nodes="n1") for each in rows], T0):
        assert not fold(job.event, *job.step_events()).streams[0].rejections
