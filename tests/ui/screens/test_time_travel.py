"""Rewinding, playing, and incident files."""

import asyncio
from pathlib import Path

import pytest
from textual.events import DescendantFocus

from jobtop.history.playback import Playback
from jobtop.history.timespec import parse_time_spec
from tests.events import as_lines, exchange, job, node, process, tick
from tests.servers import eventually

EVENTS = [
    node("n1", "busy", 0),
    job("42", name="train", state="running"),
    process("42", "1", pid=111),
    exchange(30, id="x", life="start", name="Fetch", job="42"),
    exchange(175, id="x"),
    job("42", 175, state="failed"),
    job("43", 175, name="retry", state="pending"),
    tick(180),
]


async def test_stepping_back_shows_every_pane_as_it_was_while_ingest_goes_on(dashboard, server):
    async with dashboard(EVENTS) as user:
        await user.sees("retry", "failed", "rewinds 3m")
        await user.press("[")
        await user.sees("10s AGO", "running", "open", "22:16:10", but_not=["retry"])
        server.send(job("44", 200, name="newer"))
        await user.sees("30s AGO", but_not=["newer"])
        await user.press("{", "]")
        await user.sees("1m20s AGO")
        await user.press("{", "{", "{")
        await user.sees("The history starts at 22:13:20", but_not=["Fetch"])
        await user.press("space")
        await user.sees("newer", but_not=["AGO"])


async def test_drill_down_and_export_work_in_the_past(dashboard):
    async with dashboard(EVENTS) as user:
        await user.press("{", "e", *"a.csv", "enter")
        await user.sees("Saved 1 row")
        await user.press("enter")
        await user.sees("job 42", "running", "111", "1m00s AGO")
        await user.press("}")
        await user.sees("failed", but_not=["AGO"])
    assert ",running," in Path("a.csv").read_text()


async def test_t_goes_to_a_time_that_the_history_has(dashboard):
    async with dashboard(EVENTS) as user:
        await user.press("t", *"9:00", "enter")
        await user.sees("runs from 22:13:20 to 22:16:20", but_not=["Such as"])
        await user.press("ctrl+u", *"22:14", "enter")
        await user.sees("2m20s AGO")


async def test_a_click_on_the_chart_or_the_history_bar_goes_there(dashboard):
    async with dashboard(EVENTS) as user:
        await user.sees("retry")
        await user.pilot.click("#activity", offset=(64, 5))
        await user.sees("AGO", "running")
        await user.pilot.click("#history-bar", offset=(12, 0))
        await user.sees("AGO", but_not=["Fetch"])


async def test_a_file_opens_at_its_end_or_at_the_moment_asked_for_and_plays(dashboard):
    Path("a").write_bytes(as_lines(EVENTS))
    async with dashboard(address="a", at=parse_time_spec("-2m")) as user:
        await user.sees("2m00s BEFORE END", "running")
        await user.press(*"+" * 9, "p")
        await user.sees("100x", "retry", but_not=["BEFORE END"])


@pytest.mark.parametrize("keys", [["tab"], "a.jsonl.gz"])
async def test_an_incident_file_opens_on_the_same_screen(dashboard, keys):
    async with dashboard(EVENTS) as user:
        await user.press("j", "enter", "/", *"is:slow", "enter", "{", "e", *keys, "enter")
        await user.sees("Saved 3m of history")
        body = user.lines[2:-1]
    [path] = Path.cwd().glob("*.jsonl.gz")
    async with dashboard(address=str(path)) as user:
        await user.sees("job 42", "filter is:slow", "1m00s BEFORE END")
        await eventually(lambda: user.lines[2:-1] == body, lambda: user.text)


async def test_an_incident_file_from_a_private_source_is_private(dashboard):
    Path("a").write_bytes(as_lines(EVENTS))
    Path("a").chmod(0o600)
    async with dashboard(address="a") as user:
        await user.sees("retry")
        await user.press("e", "tab", "enter")
        await user.sees("Saved")
    [path] = Path.cwd().glob("*.jsonl.gz")
    assert path.stat().st_mode & 0o777 == 0o600


async def test_an_incident_file_keeps_the_pane_and_only_trouble(dashboard):
    async with dashboard(EVENTS) as user:
        await user.press("!", "e", "tab", "enter")
        await user.sees("Saved 3m of history")
    [path] = Path.cwd().glob("*.jsonl.gz")
    async with dashboard(address=str(path)) as user:
        await user.sees("filter is:trouble", "! trouble")


async def test_an_incident_file_that_opens_late_leaves_the_user_in_the_filter(dashboard, monkeypatch):
    async with dashboard(EVENTS) as user:
        await user.press("j", "enter", "e", "tab", "enter")
        await user.sees("Saved 3m of history")
    [path] = Path.cwd().glob("*.jsonl.gz")
    is_read = asyncio.Event()
    monkeypatch.setattr(Playback, "wait_for_seek", is_read.wait)
    async with dashboard(address=str(path)) as user:
        await user.press("/")
        is_read.set()
        await user.press(*"name:retry", "enter")
        await user.sees("filter name:retry", but_not=["job 42"])


async def test_the_filter_opens_although_a_pane_has_just_taken_the_focus(dashboard):
    async with dashboard(EVENTS) as user:
        screen = user.app.screen
        screen.post_message(DescendantFocus(screen.pane))
        await screen.filtering.action_filter()
        await user.press(*"name:retry", "enter")
        await user.sees("filter name:retry")


async def test_the_nodes_that_went_down_lately_are_copied_as_a_range(dashboard):
    early = [node("n1", "down", 0), *(node(f"n{n}", "busy", 0) for n in range(2, 6)), node("n2", "down", 10)]
    async with dashboard([*early, node("n3", "down", 900), node("n4", "lost", 901), tick(1000)]) as user:
        await user.press("/", *"state:down,lost for<10m", "enter", "Y")
        await user.sees("clipboard: n[3-4]")
