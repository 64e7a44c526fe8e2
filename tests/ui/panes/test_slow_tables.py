"""Tables whose updates take many steps."""

import asyncio
import re
import time

import pytest

from jobtop.timing.throttle import Throttle
from jobtop.ui.panes import nodes
from jobtop.ui.widgets import listing_updater as updater
from jobtop.views.base.listing import Listing
from jobtop.views.base.standard_listing import StandardListing
from tests.events import exchange, job

JOBS = [job(str(n), 0, state="running", name=name) for n, name in enumerate(["cc", "bb", "aa"], 1)]


class Gate:
    """While it is shut, every update goes on taking steps, as that of a huge table would."""

    is_shut = False


@pytest.fixture
def gate(monkeypatch):
    gate, update = Gate(), Listing.update

    def gated_update(listing, fleet):
        steps = 0
        while gate.is_shut:
            steps += 1
            assert steps < 10_000, "the event loop is blocked"
            time.sleep(0.002)  # Simulates work. The pilot would wait a second after each key for a busy CPU to rest.
            yield
        yield from update(listing, fleet)

    monkeypatch.setattr(Listing, "update", gated_update)
    monkeypatch.setattr(updater, "rest_after", lambda work_s: 0)
    return gate


async def test_keys_during_a_long_sort_block_nothing_and_then_act_on_the_sorted_rows(dashboard, gate):
    async with dashboard(JOBS) as user:
        await user.sees("cc", "3 jobs")
        gate.is_shut = True
        await user.press("S", "j", "j", "enter")
        await user.sees("working…", pane="jobs")
        gate.is_shut = False
        await user.sees("job 1", "Processes")


async def test_a_table_that_lags_says_so_until_it_has_caught_up(dashboard, server, gate, monkeypatch):
    monkeypatch.setattr("jobtop.ui.panes.listing._NOTABLE_LAG_S", 0.01)
    async with dashboard(JOBS) as user:
        await user.sees("3 jobs", but_not=["behind"], pane="jobs")
        gate.is_shut = True
        server.send(job("4", name="newcomer"))
        await user.sees("s behind", but_not=["newcomer"], pane="jobs")
        gate.is_shut = False
        await user.sees("newcomer", but_not=["behind"], pane="jobs")


async def test_a_table_that_only_time_has_outdated_rests_until_an_event_comes(dashboard, server, monkeypatch):
    monkeypatch.setattr(updater, "_QUIET_TABLE", Throttle(0, longest_s=300, shortest_s=300))
    monkeypatch.setattr(StandardListing, "is_current", lambda listing, fleet: False)
    async with dashboard(JOBS) as user:
        await user.sees("3 jobs", pane="jobs")
        server.send(job("4", name="newcomer"))
        await user.sees("newcomer", but_not=["behind"], pane="jobs")
        pane = user.pilot.app.screen.query_one("#jobs")
        rows = pane.rows
        await asyncio.sleep(0.1)
        pane.update_from_model()
        assert pane.rows is rows


async def test_a_new_slowest_exchange_comes_into_sight_after_the_cursor_has_moved(dashboard, server):
    async with dashboard([exchange(0, name=f"old{n}", elapsed_s=n / 100) for n in range(100)]) as user:
        await user.sees("old99")
        await user.pilot.click("#exchanges", offset=(user.line_with("ELAPSED").index("ELAPSED"), 1))
        await user.press("j")
        server.send(exchange(0, name="slowest", elapsed_s=5))
        await user.sees("slowest")
        assert re.findall(r"slowest|old\d+", user.text)[:2] == ["slowest", "old99"]
        await user.press("y")
        assert "old98" in user.copied


async def test_a_long_list_of_nodes_is_folded_into_a_range_only_on_request(dashboard, monkeypatch):
    monkeypatch.setattr(nodes, "_MAX_FOLDED_PER_REDRAW", 3)
    async with dashboard() as user:
        await user.press("1", "enter")
        await user.sees("Y copies the range", but_not=["gpu[01-04]"])
        await user.press("Y")
        assert user.copied == "gpu[01-04]"


@pytest.mark.parametrize("work_s", [0.001, 0.02, 0.1, 3])
def test_a_table_takes_at_most_a_fifth_of_the_time_and_a_quick_one_stays_within_a_second(work_s):
    rest_s = updater.rest_after(work_s)
    assert rest_s >= 4 * work_s
    assert work_s > 0.1 or rest_s + 2 * work_s < 1
