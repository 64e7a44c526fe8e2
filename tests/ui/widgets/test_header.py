"""What the header says of its sources."""

import getpass

import pytest

from jobtop.ui.widgets.header import format_rate
from tests.events import T0, as_lines, event, job, node, tick


async def test_it_gives_a_polls_age_whose_jobs_are_listed_and_the_sources_word_for_nodes(dashboard, server):
    opening = event("source", 0, name="lab", only_user=getpass.getuser(), words={"node": "worker"}, polled_at=T0)
    async with dashboard([opening, node("a", "busy"), job("1"), job("2"), tick(4)]) as user:
        await user.sees("lab ● 4s ago", "1 worker · your 2 jobs", "1 Workers")
        server.send(event("source", 70, scope=["jobs"], polled_at=T0 + 70, only_user="someone-else"))
        await user.sees("lab ● 1m ago", "someone-else's 2 jobs")


@pytest.mark.parametrize(
    ("per_second", "text"),
    [(0, "0 events/s"), (0.2, "<1 event/s"), (1.2, "1 event/s"), (2, "2 events/s"), (12_345, "12,000 events/s")],
)
def test_the_rate_is_rounded_and_never_hides_that_events_come(per_second, text):
    assert format_rate(per_second) == text


@pytest.mark.parametrize("is_file", [False, True])
async def test_in_the_past_it_gives_the_age_that_the_poll_had_then(dashboard, tmp_path, is_file):
    polls = [event("source", at_s, name="lab", polled_at=T0 + at_s) for at_s in (0, 60)]
    events = [polls[0], node("a", "busy"), tick(30), polls[1], node("a", "down", since=T0 + 38), tick(65)]
    (path := tmp_path / "polls.jsonl").write_bytes(as_lines(events))
    async with dashboard(events, address=str(path) if is_file else None) as user:
        await user.sees("22:14:25", but_not=["earlier"])
        await user.press("t", *"22:14:00", "enter")
        await user.sees("polled 40s earlier", but_not=["was live"])
