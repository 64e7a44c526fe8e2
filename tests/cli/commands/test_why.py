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
    assert lines[:3] == [
        "Job 7 (a|b *c* ␛[2J<i>) on events.jsonl: failed",
        "",
        "* 15 of 30 processes failed with exit 1",
    ]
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


@pytest.fixture
def many(config_folder):
    sweeps = [job(str(id), 0, name="sweep", state="pending", submitted=T0 - 100 + id) for id in range(1, 6)]
    ended = [job("6", 0, state="failed", ended=T0), job("7", 0, state="failed", ended=T0 - 2 * 86400)]
    array = [job("8", 0, state="running"), job("8_1", 0, parent="8", state="failed", ended=T0)]
    Path("many.jsonl").write_bytes(as_lines([*sweeps, *ended, *array, job("5", 60, state="running")]))
    (config_folder / "config.toml").write_text('default_sources = "many.jsonl"')


def explained(done):
    return " ".join(line.split()[1] for line in done.stdout.splitlines() if line.startswith("Job "))


@pytest.mark.parametrize(
    ("words", "ids"),
    [
        ("3 5", "3 5"),
        ("3,5 3 many.jsonl", "3 5"),
        ("--job 3", "3"),
        ("many.jsonl -j 3,6", "3 6"),
        ("4", "4"),
        ("sweep", "5 4 3"),
        ("", "8 6 4 3 2"),
        ("many.jsonl", "8 6 4 3 2"),
        ("--since 1970-01-02", "8 7 6 4 3 2"),
    ],
)
def test_jobs_are_chosen_by_id_by_name_or_by_their_trouble(invoke, many, words, ids):
    for folder in ("4", "sweep"):
        Path(folder).mkdir()
    done = invoke("why", *words.split())
    assert (done.returncode, explained(done)) == (0, ids)


def test_it_says_which_jobs_it_chose_and_left_out(invoke, many):
    assert invoke("why", "sweep").stderr == "jobtop: jobs named sweep: jobs 5, 4, 3; left out 2 older: 2, 1\n"
    assert "jobs that wait: jobs 4, 3, 2; left out 1 older: 1\n" in invoke("why").stderr
    Path("calm.jsonl").write_bytes(as_lines([job("1", state="running")]))
    done = invoke("why", "calm.jsonl")
    assert (done.returncode, done.stdout, "no job waits" in done.stderr) == (0, "", True)


def test_a_missing_job_does_not_hide_the_others(invoke, many):
    done = invoke("why", "99", "3")
    assert (done.returncode, explained(done), done.stderr) == (1, "3", "jobtop: no job 99 is known to many.jsonl\n")


def test_at_explains_a_job_as_it_was(invoke, many):
    titles = [invoke("why", "5", *at).stdout.splitlines()[0] for at in ([], ["--at", "-30s"])]
    assert [title.split()[-1] for title in titles] == ["running", "pending"]


def test_a_source_that_cannot_be_read_is_not_said_to_lack_the_job(invoke):
    with closed_port() as port:
        done, bare = invoke("why", "2", f"ws://127.0.0.1:{port}"), invoke("why", f"ws://127.0.0.1:{port}")
    assert done.stderr.startswith(f"jobtop: ws://127.0.0.1:{port}: connection refused")
    assert (done.returncode, bare.returncode, "no job" in done.stderr + bare.stderr) == (1, 1, False)


def test_one_option_resubmits_every_failed_task_and_unknown_efficiency_is_left_out(invoke):
    ended = {"state": "failed", "started": T0 - 9, "ended": T0}
    tasks = [job(f"8_{task}", 0, parent="8", exit=exit, **ended) for task, exit in ((1, "1"), (2, "9"), (5, "1"))]
    Path("a.jsonl").write_bytes(as_lines([{"type": "source", "system": "slurm"}, job("8", 0, **ended), *tasks]))
    page = invoke("why", "8", "a.jsonl").stdout
    assert ("all failed tasks  --array=1-2,5\n" in page, "efficiency" in page) == (True, False)
