"""How keys reach the action groups."""

from collections import Counter

from jobtop.config.keymap import ACTIONS
from jobtop.ui.screens.monitor import MonitorScreen
from jobtop.ui.terminal.input_parser import TypedText


def test_no_two_groups_implement_the_same_action():
    assert set(Counter(binding.id for binding in MonitorScreen.BINDINGS).values()) == {1}


async def test_every_action_in_the_keymap_has_a_key_on_the_dashboard(dashboard):
    async with dashboard() as user:
        bound = {active.binding.id for active in user.app.screen.active_bindings.values()}
        await user.press("4", "4", "4")
        bound |= {active.binding.id for active in user.app.screen.active_bindings.values()}
    assert bound - {None} == set(ACTIONS)


async def test_the_key_that_groups_exchanges_by_name_also_goes_back_even_when_remapped(dashboard, config_folder):
    (config_folder / "config.toml").write_text('[keys]\nby_name = "x"')
    async with dashboard() as user:
        await user.press("x")
        await user.sees("exchanges by name")
        await user.press("x")
        await user.sees("3 Jobs")


async def test_the_palette_runs_an_action_of_a_group(dashboard):
    async with dashboard() as user:
        await user.press("ctrl+p", *"Focus pane 4", "enter")
        await user.sees("! trouble")


async def test_keys_in_one_burst_reach_the_screen_that_an_earlier_key_opened(dashboard):
    async with dashboard() as user:
        user.app.post_message(TypedText("bdy"))
        await user.sees("Latency (sent to the clipboard)")
