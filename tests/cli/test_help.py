"""The commands' help, and the hint for a mistyped source."""

import re
import shlex
from collections import defaultdict
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from jobtop.cli.command_loader import COMMANDS, load_command
from jobtop.cli.table_choice import TableOptions
from jobtop.sources.entry_points import source_kinds
from jobtop.views.vocabulary import parse_query
from tests.servers import jobtop

EVERY_COMMAND = [[], *([name] for name in COMMANDS)]
OTHER_MEANINGS = {("run", "--job"), ("run", "--to"), ("run", "--token-file"), ("export", "--output")}
"""Options that share only their name with another command's."""


def help_of(words):
    name, command, _ = load_command(words)
    return CliRunner().invoke(command, ["-h"], prog_name=name, terminal_width=78, catch_exceptions=False).stdout


def examples_of(words):
    """Return each example's line and its comment, which is beside it or above it."""
    heading, *lines = help_of(words).split("\n\n")[2].splitlines()
    assert heading == "Examples:"
    examples, above = [], ""
    for line in lines:
        code, _, comment = (part.strip() for part in line.partition("# "))
        if code:
            examples.append((code, comment or above))
        above = "" if code else comment
    return examples


def options_of(words):
    return [each for each in load_command(words)[1].params if isinstance(each, click.Option)]


@pytest.mark.parametrize("words", EVERY_COMMAND, ids=" ".join)
def test_help_fits_80_columns_and_describes_every_option(words):
    text = help_of(words)
    assert max(map(len, text.splitlines())) <= 80
    for option in options_of(words):
        assert option.help and re.search(rf"^  {', '.join(option.opts)}\s", text, re.MULTILINE), option.opts
        assert not option.envvar or option.envvar in text


@pytest.mark.parametrize("words", EVERY_COMMAND, ids=" ".join)
def test_help_leads_with_examples_that_are_explained_and_parse(words):
    for name in ("my.jq", "site.toml"):
        Path(name).touch()
    examples = examples_of(words)
    assert " ".join(["jobtop", *words]) in examples[0][0]
    for code, comment in examples:
        assert comment, code
        arguments = re.search(r"jobtop(.*?)(?: [|>&]|\)|$)", code)[1]
        name, command, rest = load_command(shlex.split(arguments))
        values = command.make_context(name, rest).params
        parse_query(values.get("filter_text", ""))
        if values.get("view_name"):
            TableOptions.pop_from(values).choose()


def test_an_option_is_described_alike_in_every_command():
    descriptions = defaultdict(set)
    for words in EVERY_COMMAND:
        for option in options_of(words):
            if (*words, option.opts[-1]) not in OTHER_MEANINGS:
                descriptions[option.opts[-1]].add(option.help)
    assert "--for" in descriptions
    assert {flag: texts for flag, texts in descriptions.items() if len(texts) > 1} == {}


def test_the_main_help_names_every_command_and_every_system():
    _, _, _, commands, sources, *_ = help_of([]).split("\n\n")
    assert sorted(re.findall(r"^  jobtop (\w+)", commands, re.MULTILINE)) == sorted(COMMANDS)
    assert [kind for kind in source_kinds().names if kind.partition("+")[0] not in sources] == []


@pytest.mark.parametrize(("source", "hint"), [("slrum", "did you mean slurm?"), ("x.jsonl", "jobtop --help")])
def test_a_mistyped_source_gets_a_suggestion(source, hint):
    assert hint in jobtop("export", source, "--view", "jobs").stderr
