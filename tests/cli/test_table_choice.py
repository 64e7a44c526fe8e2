from pathlib import Path

import pytest

from tests.events import T0, as_lines, event, job, node, tick
from tests.servers import exported, jobtop

NIGHT = [
    event("source", 0, words={"queue": "pool"}),
    node("a", "busy", 0, cpus=4, cpus_used=4),
    job("1", 0, user="ann", queue="big", state="running", cpus=4, started=T0),
    node("a", "free", 3600, cpus_used=0),
    job("1", 3600, state="completed", ended=T0 + 3600),
    tick(7200),
]


@pytest.fixture
def night():
    Path("night.jsonl").write_bytes(as_lines(NIGHT))
    return "night.jsonl"


def test_totals_have_the_columns_that_are_promised_in_the_past_as_in_the_present(night):
    options = ("--view", "usage", "--by", "pool", "--since", T0)
    figures = {"pending": 0, "failed": 0, "gpus": 0, "cpus_pending": 0, "gpus_pending": 0, "gpu_hours": 0}
    row = {"source": night, "group": "big", **figures}
    assert exported(night, *options) == [row | {"running": 0, "cpus": 0, "cpu_hours": 4}]
    assert exported(night, *options, "--at", T0 + 1800) == [row | {"running": 1, "cpus": 4, "cpu_hours": 2}]
    assert jobtop("export", night, "--view", "capacity", "--format", "csv", "--at", T0 + 1800).stdout.splitlines() == [
        "source,queue,gpu_type,nodes,cpus,cpus_free,gpus,gpus_free,gpus_free_max,memory_free_bytes,pending,nodes_free",
        f"{night},,,1,4,0,0,0,0,,0,0",
    ]


def test_a_window_that_begins_after_a_recording_says_so(night):
    assert "so no hours count" in jobtop("export", night, "--view", "usage", "--since", "1h").stderr


def test_a_sum_may_be_larger_than_any_one_amount():
    nodes = [node(name, "free", memory_bytes=9 * 10**18, memory_used_bytes=0) for name in "abc"]
    Path("huge.jsonl").write_bytes(as_lines(nodes))
    for options in ([], ["--follow"]):
        done = jobtop("export", "huge.jsonl", "--view", "capacity", "--format", "jsonl", *options)
        assert f'"memory_free_bytes":{27 * 10**18},' in done.stdout


def test_activity_is_a_time_series_on_request_with_iso_times(night):
    options = ("--step", "1h", "--columns", "time,covered_s", "--iso-times", "--format", "csv")
    assert jobtop("export", night, "--view", "activity", *options).stdout.splitlines() == [
        "time,covered_s",
        "2023-11-14T22:00:00+00:00,2800.0",
        "2023-11-14T23:00:00+00:00,3600.0",
        "2023-11-15T00:00:00+00:00,800.0",
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--view usage --by usr", "--by: jobs have no field 'usr'; did you mean user?"),
        ("--view jobs --by user", "--by: only usage can be grouped"),
        ("--view usage --step 1m", "--step: only activity has steps"),
    ],
)
def test_an_option_that_means_nothing_is_refused(night, options, message):
    done = jobtop("export", night, *options.split())
    assert (done.returncode, done.stdout, message in done.stderr) == (2, "", True)
