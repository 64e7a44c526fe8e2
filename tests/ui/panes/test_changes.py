from jobtop.export.build import build_table
from jobtop.query.terms import Query
from jobtop.views.base.sorting import Sort
from jobtop.views.changes.view import CHANGES
from tests.events import event, job, node, process, synced
from tests.ui.scenes import batch_cluster, batch_cluster_in_trouble


async def test_a_burst_opens_into_its_changes_and_enter_goes_to_what_changed(dashboard):
    async with dashboard(batch_cluster_in_trouble(), size=(120, 40)) as user:
        await user.sees("9 tasks of 24", but_not=["24_8"])
        await user.press("4", "g", "enter")
        await user.sees("task 24_0", "task 24_8", "9 changes", but_not=["n04"])
        await user.press("escape", "j", "enter")
        await user.sees("› job 25", "out of memory")
        await user.press("escape", "j", "enter")
        await user.sees("› node n04", "ECC errors", "1 node")


async def test_a_rack_that_goes_down_is_one_line_that_names_the_jobs_on_it(dashboard, server):
    async with dashboard(batch_cluster(), size=(120, 40)) as user:
        await user.sees("Nothing has changed")
        server.send(*(node(f"n{n:02}", "down", 110, reason="no power") for n in range(1, 5)))
        await user.sees("4 nodes", "busy → down", "n[01-04]: no power; they were running 21, 22", pane="changes")
        server.send(node("spare", "free", 111), node("spare", "down", 112, reason="no power"))
        await user.sees("5 nodes", "→ down", but_not=["busy →", "free →"], pane="changes")


async def test_outside_text_stays_text(dashboard, server):
    async with dashboard(synced(job("1", 0, state="running"), process("1", "a", state="running"))) as user:
        await user.sees("running")
        server.send(process("1", "a", 5, state="failed", cause="[red]x\x1b[2J"))
        await user.press("4", "4")
        await user.sees("[red]x", but_not=["\x1b"], pane="changes")
        await user.sees("[red]x", but_not=["\x1b"], pane="headlines")


async def test_a_relays_changes_say_since_when_they_are_known(dashboard, server):
    opening = [event("source", 0, opens_on="changes"), event("history", epoch="e"), *synced(node("a", "free"))]
    async with dashboard(opening) as user:
        await user.sees("Nothing has changed since 22:13:20.", pane="changes")
        server.send(node("a", "down", 60))
        await user.sees("free → down", "known since 22:13:20", pane="changes")
        table = build_table(user.app.context.fleet, CHANGES, Query(), Sort(), "csv")
        assert table.notes == [
            "changes are known since 2023-11-14 22:13:20; if the relay records, --at gives earlier ones"
        ]
