"""Tabs, on the dashboard's fourth pane."""

import csv
from pathlib import Path

from jobtop.ui.panes.changes import ChangesTable
from jobtop.ui.panes.exchanges import ExchangesTable
from tests.events import event, exchange, job, node, small_cluster
from tests.ui.scenes import batch_cluster_in_trouble


async def test_a_number_goes_to_its_pane_and_then_through_its_tabs_and_so_does_a_click(dashboard, server):
    Path("42.out").write_text("epoch 7\n")
    events = [*small_cluster(), node("n1", "down", reason="no power"), job("42", log_files=["42.out"])]
    async with dashboard(events, size=(100, 30)) as user:
        await user.press("4")
        await user.sees("4 Exchanges ▲2 · Changes · Log", "Report", "! trouble")
        await user.press("4")
        await user.sees("free → down", but_not=["Report"])
        await user.press("3", "4")
        await user.sees("free → down", "T go there")
        await user.press("4")
        await user.sees("epoch 7", but_not=["free → down"])
        await user.press("3", "j")
        await user.sees("no log for job 420", but_not=["epoch 7"])
        await user.pilot.click("#job-log", offset=(user.line_with("4 Exchanges").index("Changes"), 0))
        await user.sees("free → down", "T go there")
        await user.press("!")
        await user.sees("only slow and failed", "Fetch")
        # The source's wish comes too late: the user has chosen.
        server.send(event("source", opens_on="changes", status="restarted"))
        await user.sees("restarted", "4 Exchanges", "Fetch")


async def test_a_hidden_tab_does_no_work_but_counts_the_slow_exchanges(dashboard, server, monkeypatch):
    updated, update = set(), ExchangesTable.update_from_model
    async with dashboard(batch_cluster_in_trouble(), size=(100, 30)) as user:
        await user.sees("4 Changes · Exchanges ▲1 · Log", "busy → down")
        for table in (ChangesTable, ExchangesTable):
            monkeypatch.setattr(table, "update_from_model", lambda pane: updated.add(type(pane)) or update(pane))
        server.send(exchange(name="Fetch", job="21", elapsed_s=30), exchange(100, id="a", life="start", job="22"))
        await user.sees("Exchanges ▲3 · Log")
        await user.press("/", *"21", "enter")
        await user.sees("Exchanges ▲1 · Log")
        assert updated == {ChangesTable}
        await user.press("4", "4")
        await user.sees("Fetch", but_not=["squeue"])


async def test_the_filter_zoom_rewind_export_and_an_incident_act_on_the_tab_in_front(dashboard):
    events = [*small_cluster(), node("n1", "down", 110, reason="no power"), node("gpu04", "lost", 140)]
    async with dashboard(events, size=(100, 30), query="node:n1,gpu04") as user:
        await user.press("4", "4", "z")
        await user.sees("free → down", "busy → lost", but_not=["3 Jobs", "Report"])
        await user.press("[")
        await user.sees("free → down", but_not=["busy → lost"])
        await user.press("e", "enter")
        await user.sees("Saved")
        await user.press("e", "tab", "enter")
        await user.sees("Saved", "incident")
    [table], [incident] = Path.cwd().glob("jobtop-changes-*.csv"), Path.cwd().glob("*.jsonl.gz")
    assert [(row["id"], row["reason"]) for row in csv.DictReader(table.read_text().splitlines())] == [
        ("n1", "no power")
    ]
    async with dashboard(address=str(incident), size=(100, 30)) as user:
        await user.sees("3 Jobs", "filter node:n1,gpu04", "free → down", but_not=["busy → lost"])
        assert isinstance(user.app.screen.pane, ChangesTable)
