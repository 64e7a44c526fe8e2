"""The activity chart over hours and days, and going to a time from it or from a change."""

from pathlib import Path

import pytest

from jobtop.model.changes import FailureCount
from jobtop.ui.panes import activity_chart
from jobtop.ui.terminal.ascii import to_ascii
from tests.events import T0, as_lines, event, fold, job, link, node, synced, tick


def at(hour, minute=0, second=0):
    """Return the seconds from `T0` to a time of the next morning."""
    return 6400 + 3600 * hour + 60 * minute + second


def night():
    """A night in which a job fails, a node goes down between two polls, and the link is down for 20 seconds."""
    return [
        event("source", 0, name="hpc", opens_on="changes"),
        *synced(*(node(f"n{n}", "busy") for n in range(4)), job("7", state="running"), job("8", state="running")),
        job("7", at(0, 40), state="failed", cause="out of memory"),
        node("n2", "down", at(3, 15, 14), reason="ECC errors", since=T0 + at(3, 15, 2)),
        link("down", at(5, 10)),
        link("up", at(5, 10, 20)),
        tick(at(9)),
    ]


def axis_of(user):
    return next(line for line in user.pane("activity").splitlines() if "━━" in line)


@pytest.mark.parametrize("size", [(80, 24), (160, 45)])
async def test_a_night_opens_whole_and_its_marks_lead_to_what_failed(dashboard, size):
    async with dashboard(night(), size=size) as user:
        await user.sees("-12h", "06:00", "now", pane="activity")
        assert [mark for mark in to_ascii(axis_of(user)) if mark in "^x."] == ["^", "x", "."]
        await user.press("2")
        await user.sees("↑/↓ zoom", "N/n mark", "enter go")
        await user.sees("down", "failed", "gap", pane="activity")
        await user.press("n")
        await user.sees("00:40", "job 7", pane="activity")
        await user.press("n", "enter")
        await user.sees("03:15:17", "AGO", "busy → down")
        await user.sees("-12h", "●", "ECC errors", pane="activity")
        await user.press("n", "enter")
        await user.sees("05:11:00")
        await user.press("n")
        await user.sees("No later mark in this 12h")
        await user.press("space")
        await user.sees("1m ", but_not=["●"], pane="activity")


async def test_a_recording_opens_whole_and_a_click_goes_to_just_after_a_failure(dashboard):
    Path("a").write_bytes(as_lines(night()))
    async with dashboard(address="a") as user:
        await user.sees("-12h", "✕ 1 down  ▲ 1 job or process failed or requeued  ░ 20s gap", pane="activity")
        await user.pilot.click("#activity", offset=(axis_of(user).index("✕"), 3))
        await user.sees("03:15:17", "busy → down")


async def test_zooming_in_keeps_the_cursor_on_its_mark_and_the_chart_follows_the_cursor(dashboard):
    async with dashboard(night()) as user:
        await user.sees("-12h")
        await user.press("2", "N", "N", "down", "down", "down", "down")
        await user.sees("03:15–03:16", "node n2 down: ECC errors", but_not=["now"], pane="activity")
        await user.press(*["left"] * 10)
        await user.sees("03:05–03:06  100% of nodes busy", pane="activity")
        await user.press("enter")
        await user.sees("03:05:00", but_not=["busy → down"])
        await user.press("space", "3", "o")
        await user.sees("-1h", "now", pane="activity")
        await user.press(*"oooo")
        await user.sees("-12h", "already shows all")


async def test_days_have_dates_and_a_live_source_opens_on_the_last_one(dashboard):
    async with dashboard([*night(), tick(at(9 + 4 * 24))]) as user:
        await user.sees("-24h", but_not=["✕"], pane="activity")
        await user.press("2", "up", "up")
        await user.sees("-7d", "Nov 16", "✕ 1 down", pane="activity")
        await user.press("n", "n", *["down"] * 8)
        await user.sees("Nov 15 03:00–04:00", "ECC errors", pane="activity")


async def test_a_relays_earlier_past_appears_when_it_comes(dashboard):
    async with dashboard([event("source", at(8, 55), name="hpc"), node("n1", "busy"), tick(at(9))]) as user:
        await user.sees("-6m", pane="activity")
        earlier = fold(event("source", 0, name="hpc"), node("n1", "busy"), tick(at(8)))
        earlier.clusters["hpc"].changes.dropped_failures = [FailureCount(T0 + at(3, 15), 2, 0)]
        user.app.context.playback.earlier = earlier
        await user.press("2", "n")
        await user.sees("-12h", "03:15 2 nodes down", pane="activity")
        await user.press("n")
        await user.sees("░ 10m gap", pane="activity")
        await user.press("N", "enter")
        await user.sees("The history starts at 08:55:00")


async def test_a_long_chart_is_read_again_only_after_a_minute_or_a_failure(dashboard, server, monkeypatch):
    async with dashboard([*night(), tick(at(9, 0, 1))]) as user:
        await user.sees("09:00:01", "-12h")
        reads, points_of = [], activity_chart.points_of
        monkeypatch.setattr(activity_chart, "points_of", lambda *a, **k: reads.append(a) or points_of(*a, **k))
        server.send(job("9", at(9, 0, 30), state="pending"))
        await user.sees("09:00:30", "pending")
        assert reads == []
        server.send(job("8", at(9, 0, 31), state="failed"))
        await user.sees("▲ 2 interruptions", pane="activity")


async def test_a_key_on_a_change_goes_to_when_it_had_been_seen(dashboard):
    async with dashboard(night(), size=(80, 24)) as user:
        await user.sees("busy → down")
        await user.press("T")
        await user.sees("T goes to the time of a row of Changes")
        await user.press("4")
        await user.sees("T go there")
        await user.press("T")
        await user.sees("03:15:17", "AGO", "busy → down", "T go there")
        await user.press("g", "T")
        await user.sees("2023-11-15 00:40:00", "running → failed", but_not=["busy → down"])


async def test_a_burst_goes_to_its_end_and_each_of_its_changes_to_its_own_time(dashboard):
    rack = [node(f"n{n}", "down", 100 + 10 * n) for n in range(4)]
    async with dashboard([*night()[:-5], *rack, tick(300)]) as user:
        await user.sees("busy → down")
        await user.press("4", "T")
        await user.sees("2023-11-14 22:15:30", "AGO")
        await user.press("enter")
        await user.sees("4 changes")
        await user.press("g", "T")
        await user.sees("2023-11-14 22:15:00", "1 change")


@pytest.mark.parametrize(("size", "figure"), [((160, 45), "100.0% of nodes busy"), ((80, 24), "100% of nodes")])
async def test_with_sources_that_lead_with_different_figures_it_says_what_its_own_is_of(dashboard, size, figure):
    events = [
        event("source", 0, source="hpc", leads_with="allocation"),
        node("n1", "busy", cpus=10, cpus_used=1, source="hpc"),
        node("w1", "busy", 0, source="pool"),
    ]
    async with dashboard(events, size=size) as user:
        await user.sees(figure, "10%", pane="activity")
