"""What the header says of its sources."""

import getpass

import pytest

from jobtop.ui.widgets.header import format_rate
from tests.events import T0, event, job, node, tick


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
