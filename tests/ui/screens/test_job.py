"""A job's screen, an array's tasks, and exchanges by name."""

import re

import pytest

from tests.events import T0, event, exchange, job, node, process, tick

WORKERS = [
    job("42", 0, name="train", state="running", started=T0),
    *(process("42", n, role="worker", rank=n, node=f"n{n}", work_done=50, work_avg_s=1) for n in range(8)),
    tick(100),
]
ARRAY = [
    job("7", 0, name="sweep", state="running", work_total=2, work_done=1),
    job("7_1", name="first", parent="7", state="failed"),
    job("7_2", name="second", parent="7", state="running"),
    process("7_2", "a", pid=4321),
]


async def test_findings_take_room_only_while_there_are_any_and_enter_goes_to_the_row(dashboard, server):
    async with dashboard(WORKERS, size=(80, 24)) as user:
        await user.press("enter", "1", "tab", "shift+tab")
        await user.sees("Processes", but_not=["Findings"])
        server.send(process("42", 7, work_avg_s=6.2))
        await user.sees("Findings", "rank 7 on n7", "6.2x")
        assert re.findall(r"(?m)^[╭─] (\d \w+)", user.text) == ["1 Findings", "2 Processes", "3 Phases", "4 Exchanges"]
        await user.press("1", "enter", "enter")
        await user.sees("╭ Process", "work_avg_s  6.2 s")
        await user.press("escape", "1")
        server.send(process("42", 7, work_avg_s=1))
        await user.sees("Processes", but_not=["Findings"])


async def test_a_folded_table_counts_its_rows(dashboard):
    phases = [event("phase", job="42", id=n, started=T0, duration_s=1) for n in range(9)]
    usage = process("42", 0, 100, cpu_percent=100, rss_bytes=2**30)
    async with dashboard([*WORKERS, *phases, usage, *[exchange(100, job="42")] * 3], size=(80, 24)) as user:
        await user.sees("train")
        await user.press("enter")
        await user.sees("─ 3 exchanges ─", but_not=["╭"], pane="exchanges")


async def test_the_marks_tell_a_crash_loop_and_a_wait_from_running(dashboard):
    pods = [
        process("1", "looping", state="CrashLoopBackOff", restarting=True),
        process("1", "waiting", state="Unschedulable", scheduler_state="Pending"),
        process("1", "working", state="Running"),
    ]
    async with dashboard([job("1", 0, name="train", state="running"), *pods]) as user:
        await user.sees("train")
        await user.press("enter")
        await user.sees("▲ 1  train  running", "▲ looping", "○ waiting", "● working")


async def test_a_finding_about_an_exchange_leads_to_it(dashboard):
    stuck = [exchange(10, id="x", life="start", name="db query", job="42"), exchange(20, name="Other", job="42")]
    async with dashboard([*WORKERS, *stuck, tick(200)]) as user:
        await user.press("enter")
        await user.sees("Findings", "Other")
        await user.press("1", "enter")
        await user.sees("db query", but_not=["Other"], pane="exchanges")
        await user.sees("8 processes", but_not=["match the filter"])


@pytest.mark.parametrize("name", ["[::1]:8786", "n[1-2]", "N*"])
async def test_a_finding_about_a_node_leads_to_its_processes_whatever_it_is_called(dashboard, name):
    async with dashboard([*WORKERS, node(name, "down"), process("42", 9, node=name, pid=4321)]) as user:
        await user.press("enter")
        await user.sees("is down")
        await user.press("1", "enter")
        await user.sees("4321", "1 process ", pane="processes")


@pytest.mark.parametrize("name", ['"' * 4096, "\x1b]0;owned\x07"], ids=["long", "control codes"])
async def test_a_finding_about_an_exchange_that_cannot_be_typed_leads_to_it_and_the_filter_can_be_edited(
    dashboard, name
):
    stuck = [
        exchange(10, id="x", life="start", name=name, job="42"),
        exchange(20, name="Other", job="42", elapsed_s=11),
    ]
    async with dashboard([*WORKERS, *stuck, tick(200)]) as user:
        await user.press("enter")
        await user.sees("Findings", "Other")
        await user.press("1", "enter")
        await user.sees("1 exchange ", but_not=["Other"], pane="exchanges")
        await user.press("/")
        assert all(line.isprintable() for line in user.lines)
        await user.press("enter")
        await user.sees("/ filter", "1 exchange ", but_not=["Other"])


async def test_a_name_with_a_star_opens_only_itself(dashboard):
    async with dashboard([exchange(0, name=name) for name in ("GET /a/*", "GET /a/b", "get /a/*")]) as user:
        await user.press("4", "b")
        await user.sees("3 names")
        await user.press("enter")
        await user.sees("STARTED", "GET /a/*", "1 exchange ")


@pytest.mark.parametrize("query", ["state:down", "elapsed>2s is:slow", "-group:gpu cpu<50"])
async def test_a_filter_that_is_not_about_jobs_unfolds_no_array(dashboard, query):
    async with dashboard(ARRAY, query=query) as user:
        await user.sees("sweep", "1 job ", but_not=["first", "second"], pane="jobs")


async def test_an_array_is_one_row_that_opens_into_its_tasks(dashboard):
    async with dashboard(ARRAY) as user:
        await user.sees("sweep", "1/2", but_not=["first", "second", "3 jobs"])
        await user.press("/", *"state:failed", "enter")
        await user.sees("first")
        await user.press("escape", "enter")
        await user.sees("tasks of 7", "first", "second")
        await user.press("G", "enter")
        await user.sees("job 7_2", "4321")


async def test_exchanges_group_by_name_and_open_again(dashboard):
    async with dashboard(query="42") as user:
        await user.press("4", "z", "b")
        await user.sees("P95", "Submit", "Report", but_not=["Fetch"])
        await user.press("enter")
        await user.sees("STARTED", "Report", but_not=["Submit"])


async def test_a_finished_job_shows_its_efficiency_and_its_advice_whole_and_copies_the_options(dashboard):
    used = {"cpu_s": 5760, "memory_bytes": 2.2 * 2**30, "ranks": 1}
    asked = {"cpus": 8, "gpus": 1, "memory_limit_bytes": 16 * 2**30, "time_limit_s": 8 * 3600}
    finished = job("7", 0, state="completed", started=T0 - 3600, ended=T0, used=used, **asked)
    async with dashboard([event("source", system="slurm"), finished], size=(80, 24)) as user:
        await user.press("enter")
        await user.sees("efficiency  CPU 20.0%  memory 13.8%  time 12.5%  GPU –", "→ next time", "1.6 of 8 CPUs")
        await user.press("f", "y")
        assert user.copied == "--mem=3G --time=1:30:00 -c 2"
        await user.press("c")
        await user.sees("There is no command")


async def test_an_arrays_failures_are_grouped_and_lead_to_their_tasks(dashboard):
    tasks = [job(f"7_{n}", parent="7", state="failed", exit="1", last_error=f"E{'ab'[n > 3]}") for n in range(1, 6)]
    async with dashboard([event("source", system="slurm"), job("7", 0, state="running"), *tasks]) as user:
        await user.press("enter", "4", "j", "y")
        assert user.copied == "--array=4-5"
        await user.press("c")
        assert user.copied == "scancel 7"
        await user.press("enter")
        await user.sees("exit 1 in 7", "7_4", "7_5", but_not=["7_3"])


async def test_a_job_that_will_never_start_heads_the_dashboard_and_one_that_waits_does_not(dashboard):
    futile = job("7", 0, state="pending", wait={"explanation": "it is too big", "never_starts": True})
    async with dashboard([futile, job("8", state="pending", wait={"explanation": "2nd in line"})]) as user:
        await user.sees("will never start: it is too big", but_not=["2nd in line"], pane="headlines")
        await user.press("j", "enter")
        await user.sees("○ 2nd in line", pane="findings")
        await user.press("d")
        await user.sees("╭ Job ", "2nd in line")
