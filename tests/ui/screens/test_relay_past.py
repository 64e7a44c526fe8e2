"""Rewinding into a relay's past, with the same keys."""

import pytest

from jobtop.history.timespec import parse_time_spec
from tests.events import T0, job
from tests.relay.test_past import evening, viewer_of
from tests.servers import eventually, exported, relay


@pytest.fixture
async def served(server):
    server.greeting = [evening()]
    with relay(server.url, "--no-auth") as served:
        async with viewer_of(served, 600):
            pass
        yield served


async def test_the_keys_go_back_to_before_the_dashboard_started(dashboard, served, server):
    async with dashboard(address=served.url) as user:
        await eventually(lambda: user.app.context.playback.start == T0)
        await user.press("t", *"22:17:25", "enter")
        await user.sees("22:17:25", "was live", "failed")
        await user.press("[")
        await user.sees("22:17:15", but_not=["failed"])
        await user.press("enter")
        await user.sees("job 42", "running")
        await user.press("escape", *"{{{{")
        await user.sees("The history starts at 22:13:20")
        server.send(job("44", name="newer"))
        await user.press("space")
        await user.sees("newer", but_not=["AGO"])

        served.kill()
        await user.sees("stale")
        await user.press("t", *"22:15", "enter")
        await user.sees("Cannot go there: not connected", but_not=["AGO", "FETCHING"])


async def test_it_opens_at_a_time_and_saves_one_job_of_a_span(dashboard, served):
    async with dashboard(address=served.url, at=parse_time_spec("22:17:30"), size=(80, 24)) as user:
        await user.sees("22:17:30", "AGO")
        await user.press("e", *"cut.jsonl.gz")
        await user.sees("from 2023-11-14 22:13:20", "job all")
        await user.press("up", *"9", "up", *"22:19", "up", *"22:20", "enter")
        await user.sees("The end is before the start")
        await user.press("ctrl+u", *"22:17", "enter")
        await user.sees("there is no job 9 in that time")
        await user.press("up", *"42", "enter")
        await user.sees("Saved 2m of job 42")
    assert [(row["id"], row["state"]) for row in exported("cut.jsonl.gz", "--view", "jobs")] == [("42", "failed")]
