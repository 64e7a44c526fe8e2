"""The dashboard's panes, filter and drill-down."""

import re
from pathlib import Path

import pytest
from rich.cells import cell_len

from tests.events import ODD_NAMES, as_lines, event, exchange, job, link, node, process, small_cluster, synced, tick
from tests.servers import closed_port, eventually


@pytest.mark.parametrize("size", [(80, 24), (160, 45), (240, 60)])
async def test_all_four_panes_and_every_state_fit(dashboard, server, size):
    async with dashboard(size=size) as user:
        await user.sees("1 Nodes", "2 Activity", "3 Jobs", "4 Exchanges", "lab ● live", "/ filter")
        await user.sees("busy", "free", "started", but_not=["deploying", "lost", "asleep"], pane="nodes")
        assert re.search(r"down +2 +(peak|▴) ?2", user.pane("nodes"))
        await user.sees("% of nodes", "1m 80", "5m –", "15m –", "all 80", "60%", "50%", "now", pane="activity")
        assert re.search(r"▲.* Probe .* open +1m +SLOW", user.text)
        assert re.search(r"✕.* Store .* error", user.text)
        await user.sees("1 overdue: Probe n2 1m")
        await user.press("4", "g")
        await eventually(lambda: re.search(r"▲.* Fetch .* ok +12\.0 s +SLOW", user.text), lambda: user.text)
        server.send(*(node(state, state) for state in ("deploying", "configuring", "to_be_removed", "lost", "asleep")))
        await user.sees("busy", "free", "deploying", "configuring", "remove", "lost", "asleep", "total", pane="nodes")


async def test_a_few_nodes_are_named_and_many_share_cells(dashboard, server):
    async with dashboard() as user:
        await user.sees("gpu01  cpu 6/8", "disk timeout", pane="nodes")
        server.send(*(node(f"m{n}", "busy") for n in range(2000)))
        await user.sees("nodes a cell", "■■✕", but_not=["gpu01"], pane="nodes")


async def test_columns_that_are_never_filled_are_hidden(dashboard, server):
    async with dashboard([job("1", name="a")]) as user:
        await user.sees("NAME", but_not=["QUEUE", "SOURCE"], pane="jobs")
        server.send(job("2", queue="gpu", source="other"))
        await user.sees("QUEUE", "SOURCE", pane="jobs")


async def test_a_job_opens_into_its_processes_phases_and_exchanges(dashboard):
    async with dashboard() as user:
        await user.press("enter")
        await user.sees("job 42", "2 Processes", "3 Phases", "30/100 done", "Submit", "Report", but_not=["Fetch"])
        assert "5.0G" in user.line_with("101")
        load, solve = user.line_with("load"), user.line_with("solve")
        assert solve.index("■") == load.rindex("■") + 1
        assert solve.count("■") == pytest.approx(3 * load.count("■"), abs=2)
        await user.press("j", "j")
        await user.sees("process 2", "/logs/42")
        await user.press("enter")
        await user.sees("log_dir", "unknown")
        await user.press("escape", "escape")
        await user.sees("3 Jobs")


async def test_a_state_opens_into_its_nodes_and_those_into_their_jobs(dashboard):
    async with dashboard() as user:
        await user.press("1", *"jj", "enter")
        await user.sees("down nodes", "disk timeout", "fan", "n[2-3]", but_not=["gpu01"])
        await user.press("Y")
        assert user.copied == "n[2-3]"
        await user.press("escape", "g", "enter", "G", "k", "enter")
        await user.sees("jobs on gpu03", "index", but_not=["train"])


async def test_an_exchange_opens_into_details_and_those_into_its_job(dashboard):
    async with dashboard() as user:
        await user.press("4", "k", "k", "enter")
        await user.sees("TIMEOUT on disk", "slow after", "its job")
        await user.press("enter")
        await user.sees("job 43", "sweep", "Store")
        await user.press("escape")
        await user.sees("3 Jobs")


async def test_the_filter_applies_as_it_is_typed_and_escape_drops_it(dashboard):
    async with dashboard() as user:
        await user.press("/", *"42")
        await user.sees("train", "2 highlighted", but_not=["index", "Fetch"])
        await user.press("0", "enter")
        await user.sees("index", "filter 420", but_not=["train"])
        await user.press("/", "escape")
        await user.sees("index", "train", but_not=["filter 420"])


async def test_the_map_follows_a_filter_on_time_as_time_passes(dashboard, server):
    async with dashboard([node("a", "busy", 0), node("a", "down", 10), tick(20)], query="for<1m") as user:
        await user.sees("1 highlighted")
        server.send(tick(100))
        await user.sees("none match the filter")


async def test_an_incident_saved_from_a_nodes_jobs_opens_on_that_node_of_that_source(dashboard):
    name = "[::1]:8786"
    events = [job(source, 0, name=f"in {source}", nodes=[name], source=source) for source in "ab"]
    async with dashboard([node(name, "busy", 0, source="a"), *events, job("c", name="elsewhere", source="a")]) as user:
        await user.press("1", "enter", "enter", "e", "tab", "enter")
        await user.sees("Saved")
    [path] = Path.cwd().glob("*.jsonl.gz")
    async with dashboard(address=str(path)) as user:
        await user.sees('filter node=="[::1]:8786"', "in a", but_not=["in b", "elsewhere"])


async def test_an_incident_whose_filter_cannot_be_read_says_so(dashboard):
    Path("incident").write_bytes(as_lines([*small_cluster(), event("recording", stage="end", filter="usr:ann")]))
    async with dashboard(address="incident") as user:
        await user.sees("filter is left out", "did you mean user?", "sweep")


async def test_a_typo_in_the_filter_is_explained_and_tab_completes(dashboard):
    async with dashboard() as user:
        await user.press("/", *"usr:b", "enter")
        await user.sees("did you mean user?")
        await user.press("ctrl+u", *"user:b")
        await user.sees("user:bo")
        await user.press("tab", "enter")
        await user.sees("filter user:bo", "sweep", but_not=["train"])


async def test_a_filter_at_launch_that_matches_nothing_says_so(dashboard):
    async with dashboard(query="job:9") as user:
        await user.sees("No jobs match the filter", "filter job:9")
        await user.press("enter", "y", "escape")
        await user.sees("train")


async def test_the_log_follows_holds_still_and_counts_what_is_new(dashboard, server):
    async with dashboard([exchange(0, name=f"old{n}") for n in range(100)]) as user:
        await user.sees("old99")
        await user.press("4", "k")
        held = user.pane("exchanges").splitlines()[2:-1]
        server.send(*(exchange(0, name=f"new{n}") for n in range(30)))
        await user.sees("30 new", but_not=["new29"])
        assert [line[:-1] for line in user.pane("exchanges").splitlines()[2:-1]] == [line[:-1] for line in held]
        await user.press("G")
        server.send(exchange(0, name="newest"))
        await user.sees("newest", but_not=["follows"])


async def test_pause_holds_every_screen_while_ingest_goes_on(dashboard, server):
    async with dashboard() as user:
        await user.press("space")
        server.send(job("42", name="renamed"), exchange(name="Later", job="42"))
        await eventually(lambda: len(user.app.session.fleet.log.rows) == 6)
        await user.press("enter")
        await user.sees("PAUSED", "train", "Report", but_not=["renamed", "Later"])
        await user.press("space")
        await user.sees("renamed", "Later", but_not=["PAUSED"])


async def test_stepping_through_and_showing_only_trouble(dashboard):
    async with dashboard() as user:
        for key, name in (("N", "Probe"), ("N", "Store"), ("N", "Fetch"), ("n", "Store")):
            await user.press(key, "y")
            assert name in user.copied.split("\t")
        await user.press("!")
        await user.sees("Fetch", "Store", "only slow and failed", but_not=["Submit", "Report"])
        await user.press("!")
        await user.sees("Submit")


async def test_the_cursor_stays_on_its_job_as_rows_come_and_go(dashboard, server):
    async with dashboard() as user:
        await user.press("j")
        server.send(job("1", state="running", name="newcomer"), job("2", state="running"))
        await user.sees("newcomer")
        await user.press("enter")
        await user.sees("job 420")


async def test_sorting_by_key_and_by_mouse(dashboard):
    def order():
        return re.findall("train|index|sweep", user.pane("jobs"))

    async with dashboard() as user:
        await user.press("s", "j", "j", "enter")
        await user.sees("NAME▴")
        assert order() == ["index", "sweep", "train"]
        await user.press("S")
        assert order() == ["train", "sweep", "index"]
        await user.pilot.click("#jobs", offset=(user.line_with("USER").index("USER"), 1))
        await user.sees("USER▴")
        assert order() == ["train", "index", "sweep"]
        await user.pilot.double_click("#jobs", offset=(10, 4))
        await user.sees("job 43")


async def test_the_log_sorts_too(dashboard):
    async with dashboard() as user:
        await user.pilot.click("#exchanges", offset=(user.line_with("ELAPSED").index("ELAPSED"), 1))
        await user.sees("ELAPSED▾")
        assert re.findall(r":\d\d +(\w+)", user.pane("exchanges")) == ["Probe", "Fetch", "Store", "Report", "Submit"]


async def test_zoom_tab_help_and_the_palette(dashboard):
    async with dashboard() as user:
        await user.press("z")
        await user.sees("3 Jobs", but_not=["1 Nodes", "4 Exchanges"])
        await user.press("tab", "tab", "tab")
        await user.sees("1 Nodes", but_not=["2 Activity", "3 Jobs"])
        assert len(user.pane("nodes").splitlines()) == 43
        await user.press("escape", "?")
        await user.sees("What failed, and why?", "Filter as you type")
        await user.press("escape", "ctrl+p", *"Pause the")
        await user.sees("Key: space")
        await user.press("enter")
        await user.sees("PAUSED", "2 Activity")


async def test_empty_loading_stale_and_forbidden_each_say_why(dashboard, server):
    events = [
        node("a", "busy", 0),
        link("forbidden", scope=["processes"]),
        event("sync", stage="begin", scope=["jobs"]),
    ]
    async with dashboard(events) as user:
        await user.sees("loading", pane="jobs")
        server.send(event("sync", stage="end"), link("down", 10, scope=["nodes"], reason="timed out"), tick(55))
        await user.sees("No jobs reported", pane="jobs")
        await user.sees("stale 45s: timed out", "busy", pane="nodes")
        await user.sees("░", "gap", pane="activity")
        server.send(link("forbidden", scope=["jobs"], reason="ask an admin"))
        await user.sees("no access: ask an admin", pane="jobs")


async def test_an_unreachable_server_is_not_an_empty_cluster(dashboard):
    with closed_port() as port:
        async with dashboard(address=f"ws://127.0.0.1:{port}") as user:
            await user.sees("connection refused", but_not=["No jobs", "total"])
            await user.press(*"1y2y3y4y", "enter", "1", "enter", "s", "escape", "i")
            await user.sees("still trying")


async def test_rejected_events_are_counted_and_their_causes_shown(dashboard):
    async with dashboard([*small_cluster(), node("x", "melting")]) as user:
        await user.sees("1 rejected")
        await user.press("i")
        await user.sees("frame 1: node.state", "melting")


@pytest.mark.parametrize("name", ODD_NAMES)
async def test_odd_text_breaks_no_screen(dashboard, name):
    events = synced(
        event("source", 0, status=name, source=name),
        node(name, "busy", reason=name),
        job(name, name=name, user=name, nodes=[name], state="running", reason=name),
        process(name, name, name=name, state=name, log_dir=name),
        event("phase", job=name, id=name, metrics={name: 1}),
        exchange(0, id=name, life="start", name=name, job=name, details=name),
        tick(60),
    )
    legible = re.findall(r"[\w\[\]/=(),|]+", name)[-1]
    async with dashboard(events, size=(120, 40)) as user:
        for keys in (
            ["y"],
            ["enter"],
            ["enter"],
            ["escape", "3", "enter"],
            ["escape", "escape", "1", "enter", "enter"],
            ["i"],
        ):
            await user.press(*keys)
            await user.sees(legible)
            assert all(line.isprintable() and cell_len(line) == 120 for line in user.lines)
        assert user.copied.replace("\t", "").isprintable()


@pytest.mark.parametrize("size", [(20, 5), (59, 18), (60, 19), (4, 2)])
async def test_every_screen_survives_a_tiny_terminal(dashboard, size):
    async with dashboard() as user:
        await user.pilot.resize_terminal(*size)
        for keys in (
            ("1", "2", "4", "3"),
            ("enter", "3", "enter", "escape"),
            ("?", "escape", "e", "escape", "/", "escape"),
        ):
            await user.press(*keys)
        await user.pilot.resize_terminal(160, 45)
        await user.sees("2 Processes", "3 Phases", "4 Exchanges", "solve")


async def test_columns_that_do_not_fit_scroll_into_view(dashboard):
    async with dashboard(size=(60, 24)) as user:
        await user.sees("more →", but_not=["STARTED"], pane="jobs")
        await user.press(*["right"] * 12)
        await user.sees("ID", "STARTED", but_not=["more →"], pane="jobs")


@pytest.mark.parametrize("length", [62, 200])
async def test_a_long_note_leaves_the_hint_of_more_columns_whole(dashboard, length):
    wide = job("1", 0, state="running", name="n" * 40, user="u" * 30, queue="q" * 30, nodes=["x" * 30])
    async with dashboard([event("source", scope=["jobs"], note="n" * length), wide], size=(80, 24)) as user:
        await user.sees("1 job · nnn", " → ╯", but_not=["mor"], pane="jobs")
