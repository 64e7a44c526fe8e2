"""The help opens on questions, and leaves nothing out."""

import re

import pytest

from jobtop.config.keymap import ACTIONS
from jobtop.ui.bindings import DEFAULT_KEYS, format_key_label
from jobtop.ui.dialogs.help import FILTER_EXAMPLES
from jobtop.ui.dialogs.questions import QUESTIONS
from jobtop.ui.styled_text import line_width
from jobtop.views.catalog import VIEWS, filtered_views
from jobtop.views.vocabulary import parse_query, terms_of


def whole_help(user, width):
    lines = user.app.screen.lines(width)
    assert max(map(line_width, lines)) <= width
    return "\n".join("".join(text for text, _ in line) for line in lines)


async def test_a_small_screen_opens_on_every_question_and_the_rest_covers_everything(dashboard):
    async with dashboard(size=(80, 24)) as user:
        await user.press("?")
        await user.sees(*(question.text for question in QUESTIONS), "/ is:failed", "─ Keys", but_not=["…"])
        whole_help(user, 40)
        text = whole_help(user, 76)
    keys = text[text.index("─ Keys") : text.index("─ Filter")]
    listed = [label for line in re.findall(r"^(?!─ )(\S.*?)  ", keys, re.MULTILINE) for label in line.split()]
    assert sorted(listed) == sorted(format_key_label(key) for name in ACTIONS for key in DEFAULT_KEYS[name])
    for view in VIEWS.values():
        assert view.summary
        assert re.search(rf"^{view.name} +{re.escape(view.summary)}", text, re.MULTILINE)
    assert {term for view in filtered_views() for term in terms_of(view)} <= set(text.split())


async def test_it_names_remapped_keys_and_the_palette_for_an_action_without_one(dashboard, config_folder):
    (config_folder / "config.toml").write_text('[keys]\nfilter = "A"')
    async with dashboard() as user:
        await user.press("?")
        await user.sees("A is:failed", "ctrl+p attach", but_not=["/ is:failed", "none"])


@pytest.mark.parametrize("view", filtered_views(), ids=lambda view: view.name)
def test_a_views_listed_terms_reach_every_column_and_condition(view):
    terms = terms_of(view)
    assert {view.column_for(term) for term in terms} >= {column for column in view.columns if column.unit.is_testable}
    for field in view.filter_fields:
        assert set(terms) >= ({f"{field.name}:{choice}" for choice in field.choices} or {field.name})


def test_every_example_is_a_valid_filter():
    examples = [example for line in FILTER_EXAMPLES for example in line.split("  ")]
    examples += [code for each in QUESTIONS for code in re.findall(r"\{filter\} `(.*?)`", each.answer)]
    assert [example for example in examples if not parse_query(example).terms] == []
