"""`jobtop why`, on sources other than Slurm."""

from pathlib import Path

import orjson
import pytest

from tests.events import T0, as_lines, job, process
from tests.servers import closed_port, exported, jobtop


@pytest.fixture
def events():
    processes = [process("7", str(number), exit=str(number % 2), run_ended=T0) for number in range(30)]
    failed = job("7", 0, name="a|b *c* \x1b[2J<i>", state="failed", aliases=["seven"], started=T0 - 90, ended=T0)
    Path("events.jsonl").write_bytes(as_lines([failed, *processes, job("8", state="completed")]))
    return "events.jsonl"


def test_the_findings_are_those_of_the_view(events):
    page = orjson.loads(jobtop("why", "seven", events, "--format", "JSON").stdout)
    assert page["findings"] == exported(events, "--view", "findings", "--job", "7") != []
    assert [page["job"]] == exported(events, "--view", "jobs", "--job", "7")
    assert (len(page["processes"]), page["others"]) == (30, [])


def test_text_is_one_page_with_the_failed_processes_first(events):
    lines = jobtop("why", "7", events).stdout.splitlines()
    assert lines[:3] == ["Job 7 (a|b *c* ␛[2J<i>) on events.jsonl: failed", "", "* 15 of 30 failed with exit 1"]
    assert sum(line.endswith("exit 1") for line in lines[3:]) == 15
    assert lines[-1] == "# and 10 more: see jobtop export --view processes"


@pytest.mark.parametrize("name", ["md", "markdown"])
def test_a_name_stays_text_in_markdown(events, name):
    title = jobtop("why", "7", events, "--format", name).stdout.splitlines()[0]
    assert title == r"## Job 7 (a\|b \*c\* ␛\[2J\<i\>) on events.jsonl: failed"


def test_a_job_with_no_findings_says_so_and_a_simulated_one_too(events):
    assert "* No findings" in jobtop("why", "8", events).stdout
    assert "Note: demo is simulated" in jobtop("why", "4160", "demo").stdout


def test_no_such_job_and_a_source_that_is_down(events):
    done = jobtop("why", "9", events)
    assert (done.returncode, done.stdout, done.stderr) == (1, "", "jobtop: no job 9 is known to events.jsonl\n")
    with closed_port() as port:
        done = jobtop("why", "7", f"ws://127.0.0.1:{port}")
        assert (done.returncode, "refused" in done.stderr) == (1, True)
        done = jobtop("why", "7", events, f"ws://127.0.0.1:{port}")
        assert (done.returncode, "refused" in done.stderr, "Job 7" in done.stdout) == (0, True, True)
