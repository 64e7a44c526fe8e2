"""The ways to name jobs on a command line."""

from pathlib import Path

import pytest

from tests.events import as_lines, job
from tests.terminal import JOBTOP, Terminal


@pytest.fixture(autouse=True)
def default_source(config_folder):
    jobs = [job(id, name=f"name-{id}", state="completed") for id in ("17", "18", "2_3", "a,b", "3,4", "9_[1,3]")]
    Path("events.jsonl").write_bytes(as_lines([*jobs, job("19", name="sweep", state="failed")]))
    (config_folder / "config.toml").write_text('default_sources = "events.jsonl"')


@pytest.mark.parametrize(
    ("words", "ids"),
    [
        ("17", "17"),
        ("2_3 events.jsonl 18", "2_3 18"),
        ("17,18 -j 19", "19 17 18"),
        ("--job 17,18,", "17 18"),
        ("--job a,b", "a,b"),
        ("--job 3,4", "3,4"),
        ("--job 9_[1,3]", "9_[1,3]"),
        ("--job ,", ""),
    ],
)
def test_export_takes_ids_bare_or_in_lists(invoke, words, ids):
    done = invoke("export", *words.split(), "--view", "jobs", "--columns", "id")
    assert (done.returncode, done.stdout.split()[1:]) == (0, ids.split())


def test_a_file_that_is_named_like_an_id_is_still_a_source(invoke):
    Path("17").write_bytes(as_lines([job("inside", state="running")]))
    assert invoke("export", "17", "--view", "jobs", "--columns", "id").stdout.split() == ["ID", "inside"]


def test_a_bare_id_that_is_neither_a_job_nor_a_file_is_an_error(invoke):
    done = invoke("export", "999", "--view", "jobs")
    assert (done.returncode, done.stderr) == (1, "jobtop: 999: no such job or file\n")


def test_wait_takes_bare_ids_and_answers_a_name_with_its_ids(invoke):
    assert (invoke("wait", "17", "18").returncode, invoke("wait", "17,19").returncode) == (0, 3)
    done = invoke("wait", "--job", "sweep")
    assert (done.returncode, done.stderr.endswith("give the id of a job with that name: 19\n")) == (1, True)


def test_the_dashboard_takes_a_bare_id():
    with Terminal(JOBTOP, "2_3") as terminal:
        terminal.wait_for("name-2_3")
        assert "name-17" not in terminal.text
