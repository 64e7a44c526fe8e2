"""The Usage and Free tabs."""

import re
from pathlib import Path

import orjson
import pytest

from tests.events import event, job, node, synced, tick
from tests.servers import eventually

GPUS = {"cpus": 8, "cpus_used": 2, "gpus": 4, "gpus_used": 1}
SITE = [
    event("source", 0, words={"queue": "partition"}),
    *synced(
        node("g1", "busy", groups=["gpu", "all"], gpu_type="a100", **GPUS),
        node("g2", "busy", groups=["gpu"], gpu_type="h100", **GPUS),
        job("1", name="train", user="ann", queue="gpu", state="running", cpus=2, gpus=1, nodes=["g1"]),
        job("2", name="tune", user="ann", queue="gpu", state="running", cpus=2, gpus=1, nodes=["g2"]),
        job("3", name="index", user="[bo]", queue="all", state="pending", cpus=16, labels={"team": "search"}),
    ),
]


def words(user, pane, start):
    return next(
        found for line in user.pane(pane).splitlines() if (found := re.findall(r"[^\s│┃]+", line))[:1] == [start]
    )


@pytest.mark.parametrize("size", [(160, 45), (80, 24)])
async def test_usage_has_a_total_and_enter_lists_a_groups_jobs(dashboard, size):
    async with dashboard(SITE, size=size) as user:
        await user.press("3")
        await user.sees("USER", "total", pane="usage-table")
        assert words(user, "usage-table", "ann") == ["ann", "2", "0", "4", "2", "0"]
        assert words(user, "usage-table", "total") == ["total", "2", "1", "4", "2", "16"]
        # No one job has two GPUs, so the term must not follow into the list.
        await user.press("/", *"gpus>1", "enter")
        await user.sees("ann", but_not=["[bo]"], pane="usage-table")
        await user.press("enter")
        await user.sees("jobs of ann", "train", "tune", but_not=["index"])


async def test_usage_is_grouped_by_what_the_user_picks_and_is_exported_so(dashboard):
    async with dashboard(SITE) as user:
        await user.press("u")
        await user.sees("Group usage by", "label.team")
        await user.press("j", "j", "enter")
        await user.sees("PARTITION", pane="usage-table")
        assert words(user, "usage-table", "all")[:3] == ["all", "0", "1"]
        await user.press("u", "G", "enter")
        await user.sees("TEAM", "search", pane="usage-table")
        await user.press("e", *"teams.json", "enter")
        await user.sees("Saved")
        assert [row["group"] for row in orjson.loads(Path("teams.json").read_bytes())] == [None, "search"]
        await user.press("enter")
        await user.sees("jobs with no team", "train", but_not=["index"])


async def test_usage_is_by_namespace_where_jobs_have_no_users_and_says_what_it_lacks(dashboard):
    source = event("source", words={"queue": "namespace"}, only_queue="ml")
    async with dashboard([source, job("ml/a", queue="ml", state="running")]) as user:
        await user.press("3")
        await user.sees("NAMESPACE", "only the jobs in the namespace ml are known", pane="usage-table")


async def test_usage_says_how_to_get_its_hours(dashboard):
    async with dashboard(SITE) as user:
        await user.press("3")
        await user.sees("start with --since 7d for hours", pane="usage-table")


async def test_a_state_that_nothing_has_lists_nothing_and_names_the_states(dashboard):
    async with dashboard(SITE) as user:
        await user.press("/", *"state:PD", "enter")
        await user.sees("index", but_not=["train"], pane="jobs")
        await user.press("escape", "/", *"state:nonsense", "enter")
        await user.sees("The states are pending", but_not=["index", "train"], pane="jobs")


async def test_an_export_keeps_the_rows_of_a_pane_that_the_filter_leaves_alone(dashboard):
    async with dashboard(SITE, query="state:down") as user:
        await user.press("3", "e", *"usage.json", "enter")
        await user.sees("Saved")
        assert len(orjson.loads(Path("usage.json").read_bytes())) == 2


async def test_both_tabs_rewind(dashboard, server):
    async with dashboard(SITE) as user:
        await user.press("3", "1", "1")
        server.send(tick(30), job("1", 30, state="completed"), node("g1", "free", 30, gpus_used=0), tick(35))
        await user.sees("total        1 ", pane="usage-table")
        await eventually(lambda: words(user, "capacity", "total")[:5] == ["total", "2", "12", "8", "7"])
        await user.press("[")
        await user.sees("total        2 ", pane="usage-table")
        await eventually(lambda: words(user, "capacity", "total")[:5] == ["total", "2", "12", "8", "6"])


async def test_free_counts_a_node_once_and_a_type_finds_its_rows_nodes_and_jobs(dashboard):
    async with dashboard(SITE, size=(80, 24)) as user:
        await user.press("1", "1")
        await user.sees("PARTITION  GPU TYPE  CPUS FREE  GPUS FREE  MAX/NODE", "total", pane="capacity")
        assert words(user, "capacity", "total")[:4] == ["total", "12", "6", "3"]
        await user.press("/", *"h100", "enter")
        await user.sees("tune", but_not=["a100", "train"])
        await user.press("enter")
        await user.sees("gpu h100 nodes", "g2", but_not=["g1"])
