"""The command palette offers everything, and finds it by the words that people type."""

from jobtop.config.keymap import ACTIONS
from jobtop.ui.screens.commands import commands_of, search
from jobtop.views.catalog import VIEWS, filtered_views
from jobtop.views.vocabulary import terms_of
from tests.ui.scenes import batch_cluster_in_trouble

FIRST_FOUND = {
    "failed": "What failed, and why?",
    "free": "What is free?",
    "gpu": "Who uses the GPUs?",
    "seff": "Was my job efficient?",
    "log": ACTIONS["logs"].help,
    "logs": ACTIONS["logs"].help,
    "why does my job wait": "Why does my job wait?",
    "back in time": "What happened at 03:15?",
    "attach": ACTIONS["attach"].help,
    "scancel": ACTIONS["copy_command"].help,
    "squeue": "View: jobs",
    "is:locked": "Filter: is:locked",
}


async def test_everything_is_offered_and_found(dashboard):
    async with dashboard() as user:
        commands = commands_of(user.app.screen)

    def found(text):
        return [command.title for command in search(commands, text)]

    assert {text: found(text)[0] for text in FIRST_FOUND} == FIRST_FOUND
    assert [name for name, action in ACTIONS.items() if action.help not in found(name)] == ["palette"]
    assert [found(f"View: {name}")[0] for name in VIEWS] == [f"View: {name}" for name in VIEWS]
    terms = {term for view in filtered_views() for term in terms_of(view)}
    assert terms <= {command.title.removeprefix("Filter: ").removesuffix(":") for command in commands}
    assert found("zzz") == []


async def test_a_question_opens_its_answer_and_a_term_starts_a_filter(dashboard):
    async with dashboard(batch_cluster_in_trouble(), size=(80, 24)) as user:
        await user.press("ctrl+p", *"failed", "enter")
        await user.sees("jobtop › jobs", "filter is:failed", "24_8", but_not=["train"])
        await user.press("ctrl+p", *"Filter: id", "enter")
        await user.sees("filter is:failed id:")
        await user.press(*"24_3", "enter")
        await user.sees("1 job ", but_not=["24_8"])
        await user.press("ctrl+p", *"wrap", "enter")
        await user.sees("Not in this pane")
