"""An empty pane says why, and what to do."""

import re

import pytest

from jobtop.config.keymap import ACTIONS
from jobtop.query.terms import Query, exactly
from jobtop.views.base.notes import explain_empty
from jobtop.views.catalog import VIEWS
from jobtop.views.processes import PROCESSES
from jobtop.views.vocabulary import parse_query
from tests.events import T0, event, fold, job, node, synced, tick
from tests.ui.scenes import batch_cluster

RUNNING = job("1", 0, name="train", state="running", started=T0)


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_every_view_has_its_own_reason_which_names_only_real_actions(view):
    assert view.why_empty is not None
    summary, detail, advice = explain_empty(view, fold(tick(0)), Query())
    assert len(summary) <= 45
    assert detail or advice
    assert set(re.findall(r"\{(.*?)\}", advice)) <= set(ACTIONS)


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([RUNNING], "jobtop run"),
        ([event("source", 0, accepts=["attach"]), RUNNING], "{attach} attaches"),
        ([event("source", 0, accepts=["attach"], attached=["1"]), RUNNING], "is attached"),
        ([event("source", 0, accepts=["attach"]), job("1", 0, state="pending")], "has not started"),
        ([event("source", 0, accepts=["attach"]), job("1", 0, state="completed")], "has ended"),
    ],
)
def test_a_job_without_processes_says_what_would_give_it_some(events, expected):
    fleet = fold(*events)
    fleet.clusters["test"].is_from_file = False
    assert expected in " ".join(explain_empty(PROCESSES, fleet, Query().plus(exactly("job", "1"))))


def test_the_filter_is_blamed_only_where_it_applies():
    fleet, query = fold(RUNNING), parse_query("is:locked")
    assert explain_empty(VIEWS["nodes"], fleet, query).summary == "No nodes match the filter."
    assert explain_empty(VIEWS["changes"], fleet, query).summary == "Nothing has changed."
    assert explain_empty(VIEWS["states"], fleet, parse_query("source:x")).summary == "No sources match the filter."


async def test_the_key_that_clears_the_filter_is_named_as_it_is_mapped(dashboard, config_folder):
    (config_folder / "config.toml").write_text('[keys]\nback = "x"')
    async with dashboard(batch_cluster(), size=(80, 24), query="name:nobody") as user:
        await user.sees("No jobs match the filter. x clears it")
        await user.press("z")
        await user.sees("x twice clears it")
        await user.press("x", "x")
        await user.sees("train")


async def test_a_pane_of_one_line_is_never_cut_and_opens_for_its_advice_when_it_is_current(dashboard):
    async with dashboard(batch_cluster(), size=(80, 24)) as user:
        await user.sees("Log ─ Nothing has changed. ─", "train")
        await user.press("4")
        await user.sees("Nothing has changed. Each new state", "first read.", but_not=["…"], pane="changes")


async def test_a_pane_without_room_for_all_of_its_message_gives_the_summary(dashboard):
    async with dashboard([RUNNING], size=(80, 24)) as user:
        await user.sees("train")
        await user.press("1", "1")
        await user.sees("No nodes reported. Not every source has them.")
        await user.sees("No nodes.", but_not=["The"], pane="activity")


async def test_a_drill_down_says_what_the_source_leaves_out_and_outside_text_names_no_key(dashboard):
    events = [event("source", 0, only_user="{quit}"), *synced(node("a", "busy", 0)), tick(60)]
    async with dashboard(events) as user:
        await user.sees("total")
        await user.press("1", "enter")
        await user.sees("1 node")
        await user.press("enter")
        await user.sees("No jobs here. The source lists only {quit}'s own jobs. esc goes back.")
        await user.press("[")
        await user.sees("This is the past, and space leaves it.")
