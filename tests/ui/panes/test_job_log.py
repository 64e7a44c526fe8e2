"""The Log pane, under a table of jobs."""

import asyncio
from pathlib import Path

import pytest

from jobtop.joblogs import handler
from jobtop.ui.panes import job_log
from jobtop.ui.panes.job_log import JobLogPane
from jobtop.ui.panes.jobs import JobsTable
from jobtop.ui.screens.monitor import MonitorScreen
from jobtop.views.base.columns import Entry
from tests.events import job
from tests.servers import eventually


@pytest.fixture
def asked(monkeypatch):
    """The logs that have been asked for."""
    paths, read_log = set(), handler.LogFileHandler.read_log
    monkeypatch.setattr(handler, "POLL_INTERVAL_S", 0.02)
    monkeypatch.setattr(handler.LogFileHandler, "read_log", lambda *both: paths.add(both[1].log) or read_log(*both))
    return paths


async def open_pane(user):
    """Open the pane, and return a function that gives it a job."""
    context = user.app.screen.context
    pane = JobLogPane(context)
    await user.app.push_screen(MonitorScreen(context, [JobsTable(context), pane], first_pane=pane))
    [cluster] = context.fleet.clusters.values()
    return lambda job_id: pane.show_job(Entry(cluster, cluster.jobs.by_id[job_id]))


def is_reading():
    return any("JobLogTail" in repr(task.get_coro()) for task in asyncio.all_tasks())


async def test_it_follows_a_log_only_while_in_sight_and_says_whose_it_is_or_why_there_is_none(dashboard, asked):
    Path("out").write_text("first\n")
    Path("err").touch()
    events = [job("1", state="failed", log_files=["out", "err"]), job("2", state="pending"), job("3", state="running")]
    async with dashboard(events, size=(80, 24)) as user:
        show = await open_pane(user)
        await user.sees("No job is under the cursor")
        show("2")
        await user.sees("Job 2 has not started")
        show("3")
        await user.sees("names no log for job 3")
        show("1")
        await user.sees("job 1 · 1/2 out", "first", but_not=["as it is now"])
        Path("out").write_text("first\nsecond\n")
        await user.sees("second")
        await user.press("space")
        await user.sees("the log as it is now")
        await user.press("space", "enter")
        await user.sees("logs of job 1", "second")
        await user.press("escape", "1", "z")
        await user.sees("Jobs", but_not=["second"])
        await eventually(lambda: not is_reading())
        await user.press("z")
        await user.sees("second")
        await user.press("1", "enter", "1", "z")
        await eventually(lambda: not is_reading())


async def test_the_jobs_that_the_cursor_only_passes_are_not_read(dashboard, asked, monkeypatch):
    for number in range(9):
        Path(f"{number}.out").write_text(f"text {number}")
    async with dashboard([job(str(n), state="running", log_files=[f"{n}.out"]) for n in range(9)]) as user:
        show = await open_pane(user)
        show("0")
        await user.sees("text 0")
        monkeypatch.setattr(job_log, "SETTLE_S", 1000)
        for number in range(1, 8):
            show(str(number))
            await user.sees(f"job {number}", but_not=["text 0"], pane="job-log")
        monkeypatch.setattr(job_log, "SETTLE_S", 0.01)
        show("8")
        await user.sees("text 8")
    assert asked == {"0.out", "8.out"}
