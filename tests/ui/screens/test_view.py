"""Any view of the catalog on screen, whether or not it has a pane of its own."""

import csv
import re
from dataclasses import replace
from pathlib import Path

import pytest

from jobtop.views.base.columns import TIME, Column
from jobtop.views.catalog import VIEWS
from tests.events import T0, as_lines, event, job, node, sampled_process, small_cluster, tick
from tests.views.trial import OWNERS, RESERVATIONS, add_to_catalog

EVENTS = [
    job("1", 0, user="cat", state="running", time_limit_s=60),
    job("2", 0, user="ann", state="running", time_limit_s=600),
    job("3", 0, user="bo", state="pending", time_limit_s=300),
    job("4", 175, user="ann", state="pending", time_limit_s=120),
    tick(180),
]


@pytest.fixture(autouse=True)
def trial_views(monkeypatch):
    add_to_catalog(monkeypatch, RESERVATIONS, OWNERS)


async def open_view(user, name):
    await user.press("ctrl+p", *f"View: {name}", "enter")
    await user.sees(f"jobtop › {name}")


def jobs_shown(user):
    return re.findall(r"^│ +(\d) +(?:ann|bo|cat) ", user.text, re.MULTILINE)


async def test_a_new_view_opens_from_the_palette_follows_the_model_and_shows_details(dashboard, server):
    async with dashboard(EVENTS) as user:
        await open_view(user, "reservations")
        await user.sees("1 Reservations", "OWNER", "LIMIT", "4 rows")
        server.send(job("5", user="dee", time_limit_s=1))
        await user.sees("dee", "5 rows")
        await user.press("enter")
        await user.sees("limit_s", "owner    cat")
        await user.press("escape", "escape")
        await user.sees("3 Jobs")


async def test_a_new_view_filters_sorts_exports_and_rewinds(dashboard):
    async with dashboard(EVENTS) as user:
        await open_view(user, "reservations")
        await user.press("/", *"-owner:bo", "enter")
        await user.sees("3 rows")
        assert jobs_shown(user) == ["1", "2", "4"]
        await user.press("s", "j", "j", "j", "enter")
        await user.sees("LIMIT▾", but_not=["working"])
        assert jobs_shown(user) == ["2", "4", "1"]
        await user.press("e", *"a.csv", "enter")
        await user.sees("Saved 3 rows")
        await user.press("[")
        await user.sees("10s AGO", "2 rows")
        assert jobs_shown(user) == ["2", "1"]
    assert [row["job"] for row in csv.DictReader(Path("a.csv").read_text().splitlines())] == ["2", "4", "1"]


async def test_an_incident_file_opens_on_the_new_view_with_its_filter_and_moment(dashboard):
    async with dashboard(EVENTS, query="owner:ann") as user:
        await open_view(user, "reservations")
        await user.press("{", "e", "tab", "enter")
        await user.sees("Saved 3m of history")
    [path] = Path.cwd().glob("*.jsonl.gz")
    async with dashboard(address=str(path)) as user:
        await user.sees("1 Reservations", "filter owner:ann", "1m00s BEFORE END", "1 row ")
        assert jobs_shown(user) == ["2"]


async def test_an_incident_file_opens_a_view_within_its_job(dashboard):
    bookmark = event("recording", stage="end", view="latency", job="42", job_source="lab")
    Path("incident").write_bytes(as_lines([*small_cluster(), bookmark]))
    async with dashboard(address="incident") as user:
        await user.sees("latency of job 42", "P95", "Submit", but_not=["Fetch"])
        await user.press("escape")
        await user.sees("2 Processes")


async def test_an_incident_file_that_names_an_unknown_view_opens_on_the_dashboard(dashboard):
    Path("incident").write_bytes(as_lines([*EVENTS, event("recording", stage="end", view="later", filter="user:bo")]))
    async with dashboard(address="incident") as user:
        await user.sees("3 Jobs", "filter user:bo")


async def test_a_grouped_view_drills_down_to_its_members(dashboard):
    async with dashboard(EVENTS, query="state:running") as user:
        await open_view(user, "owners")
        await user.sees("COUNT", "ann", "cat", but_not=[" bo "])
        await user.press("enter")
        await user.sees("1 Jobs", "ann", "1 job ", but_not=["cat", "pending"])
        await user.press("enter")
        await user.sees("jobtop › job 2")


async def test_a_view_that_has_a_pane_opens_with_its_keys(dashboard):
    async with dashboard() as user:
        await open_view(user, "nodes")
        await user.sees("as a range")
        await user.press("Y")
        await user.sees("Sent to the terminal's clipboard")
        await user.press("enter")
        await user.sees("jobs on ")
        await open_view(user, "exchanges")
        await user.press("!")
        await user.sees("only slow and failed")


async def test_a_view_without_a_source_column_shows_its_times(dashboard, monkeypatch):
    columns = [RESERVATIONS.column("job"), Column("due", "DUE", TIME, lambda row: T0 + row.limit_s, 1)]
    add_to_catalog(monkeypatch, replace(RESERVATIONS, name="deadlines", columns=columns))
    async with dashboard(EVENTS) as user:
        await open_view(user, "deadlines")
        await user.sees("DUE", "22:14:20")


@pytest.mark.parametrize("name", list(VIEWS))
async def test_every_built_in_view_works_as_a_table(dashboard, name):
    failed_task = job("42_1", parent="42", state="failed")
    async with dashboard([*small_cluster(), node("n1", "down", 100), failed_task, sampled_process()]) as user:
        await open_view(user, name)
        await user.sees(f"1 {VIEWS[name].title}", but_not=["Working"])
        await user.press("S", "j", "y", "e", *"a.csv", "enter")
        await user.sees("Saved")
        await user.press("d")
        await user.sees(f"╭ {VIEWS[name].row_title} ", "close")
