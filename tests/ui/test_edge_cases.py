"""What happens off the main path: double-clicks, tiny screens, long texts and rare values."""

import pytest
from textual.events import Click, Resize
from textual.timer import Timer

from jobtop.ui.terminal.input_parser import TypedText
from tests.events import event, exchange, job, node, process
from tests.terminal import JOBTOP, Terminal, click


def test_a_double_click_in_the_sort_dialog_sorts_once_and_opens_nothing(server):
    server.greeting = [[job(n, name=f"name{n}") for n in range(30)]]
    with Terminal(JOBTOP, server.url) as terminal:
        terminal.wait_for("name3")
        terminal.type("s")
        terminal.wait_for("the usual order")
        line = next(y for y, text in enumerate(terminal.text.splitlines(), 1) if "the usual order" in text) + 2
        terminal.type(click(80, line) * 2)
        # Keys wait their turn after clicks, so by the time the filter shows, both clicks have had their effect.
        terminal.type("/name")
        terminal.wait_for("NAME▴", "filter name", "1 Nodes")
        terminal.type("\rq")
        assert terminal.wait_for_exit() == 0


async def test_a_click_outside_closes_help(dashboard):
    async with dashboard() as user:
        await user.press("?")
        await user.sees("Keys")
        await user.pilot.click(offset=(0, 0))
        await user.sees("Exchanges", but_not=["Keys"])


async def test_the_palette_survives_a_tiny_screen(dashboard):
    async with dashboard(size=(80, 24)) as user:
        await user.press("ctrl+p")
        for width in (7, 6, 5, 4, 1):
            await user.pilot.resize_terminal(width, 8)
        await user.press("escape", "ctrl+p")
        await user.pilot.resize_terminal(80, 24)
        await user.sees("Search for commands", "What failed")


async def test_the_palette_ignores_a_click_on_a_place_that_a_resize_has_taken_away(dashboard):
    async with dashboard(size=(80, 24)) as user:
        await user.press("ctrl+p")
        user.app.screen.post_message(Click(None, 100, 30, 0, 0, button=1, shift=False, meta=False, ctrl=False))
        await user.press(*"zoom")
        await user.sees("Zoom the pane", "Key:")


async def test_resizes_are_followed_though_a_busy_machine_makes_textual_skip_its_timer(dashboard, monkeypatch):
    run = Timer._run

    async def skip_if_short(timer):
        if timer._repeat != 0 or timer._interval > 0.01:
            await run(timer)

    async with dashboard(size=(80, 24)) as user:
        monkeypatch.setattr(Timer, "_run", skip_if_short)
        await user.pilot.resize_terminal(40, 10)
        await user.sees("3 Jobs", but_not=["1 Nodes"])
        await user.pilot.resize_terminal(80, 24)
        await user.sees("3 Jobs", "1 Nodes")


@pytest.mark.parametrize("keys", [[], ["enter"], ["enter", "l"], ["?"], ["e"], ["ctrl+p"]], ids=" ".join)
async def test_an_outdated_resize_does_not_shrink_the_screen(dashboard, keys):
    async with dashboard([job("1", name="train", log_files=["/no/such/file"])], size=(80, 24)) as user:
        await user.sees("train")
        await user.press(*keys)
        assert len(user.app.screen_stack) == 1 + len(keys)
        user.app.screen.post_message(Resize.from_dimensions((20, 5), None))
        await user.pilot.pause()
        assert user.app.screen.outer_size == (80, 24)


async def test_a_double_click_in_a_table_that_a_filter_has_emptied_opens_nothing(dashboard):
    async with dashboard([exchange(n, name="Fetch") for n in range(1, 60)]) as user:
        await user.sees("59 exchanges")
        await user.press("/", *"zzz", "enter")
        await user.sees("No exchanges match")
        table = user.app.screen.query_one("#exchanges")
        await user.pilot.double_click(table, offset=(5, 2))
        await user.press("escape")
        await user.sees("59 exchanges")


async def test_a_copied_table_is_pasted_into_the_filter_as_one_line(dashboard):
    async with dashboard() as user:
        await user.press("2", "y", "/", "ctrl+v")
        await user.sees("filter 1m 80.0%")
        assert all(line.isprintable() for line in user.lines)


async def test_a_long_name_leaves_room_for_why_the_job_failed_and_d_shows_it_whole(dashboard):
    async with dashboard(
        [job("1", name="n" * 90 + "END", state="failed", reason="OOM", exit="137")], size=(80, 24)
    ) as user:
        await user.press("d")
        await user.sees("END")
        await user.press("escape", "enter")
        await user.sees("failed", "OOM", "exit 137", pane="summary")


async def test_a_column_that_one_far_row_fills_is_shown(dashboard):
    async with dashboard([job(n, **({"queue": "rare"} if n == 171 else {})) for n in range(190)]) as user:
        await user.sees("QUEUE")


async def test_a_states_nodes_keep_the_filter(dashboard):
    async with dashboard(query="42") as user:
        await user.press("1", "enter")
        await user.sees("busy nodes", "gpu[01-02]", but_not=["gpu03"])


async def test_a_mistyped_term_leaves_no_fragment_of_it_applied(dashboard):
    async with dashboard() as user:
        await user.press("/", *"user:ann zzz:b", "enter")
        await user.sees("train", but_not=["index"])
        assert user.app.screen.filter.text == "user:ann"


async def test_details_say_when_the_process_is_gone(dashboard, server):
    async with dashboard() as user:
        await user.press("enter", "enter")
        server.send(process("42", "0", removed=True))
        await user.sees("no longer reports it")


async def test_a_sources_state_names_and_leading_figure_are_shown(dashboard):
    intro = event("source", 0, state_names={"to_be_removed": "draining"}, leads_with="allocation", status="paused")
    async with dashboard([intro, node("a", "busy", cpus=8, cpus_used=2), node("b", "to_be_removed")]) as user:
        await user.sees("draining", "25.0% of CPUs", "live paused", but_not=["to be removed"])
        await user.press("/", *"state:draining", "enter", "1", "G", "enter")
        await user.sees("all nodes", " 1 node ")


async def test_the_open_job_and_r_reach_a_server_that_accepts_them(dashboard, server):
    async with dashboard([event("source", 0, accepts=["watch", "refresh"]), job("7")]) as user:
        await user.press("enter")
        await server.wait_for_messages({"type": "watch", "jobs": ["7"]})
        await user.press("escape", "r")
        await server.wait_for_messages({"type": "watch", "jobs": []}, {"type": "refresh"})


async def test_columns_that_a_filter_leaves_empty_are_hidden(dashboard):
    events = [job("1", 0, state="running", work_done=3), job("2", state="pending", reason="Priority")]
    async with dashboard(events, size=(80, 24)) as user:
        await user.sees("PROGRESS")
        await user.press("/", "2", "enter")
        await user.sees("Priority", but_not=["PROGRESS"])


async def test_keys_past_the_longest_burst_are_dropped_and_it_says_so(dashboard, monkeypatch):
    monkeypatch.setattr("jobtop.ui.terminal.input_queue.MAX_BURST_EVENTS", 5)
    async with dashboard([job(n) for n in range(30)]) as user:
        user.app.post_message(TypedText("j" * 20))
        await user.sees("Too many keys")
        await user.press("enter")
        await user.sees("job 5")
