"""The commands' help, and the hint for a mistyped source."""

import re

import pytest

from jobtop.cli.command_loader import COMMANDS
from tests.servers import jobtop


@pytest.mark.parametrize("words", [(), *zip(COMMANDS)])
def test_help_has_an_example_and_fits_80_columns(words):
    lines = jobtop(*words, "--help").stdout.splitlines()
    assert any(" ".join(["jobtop", *words]) in line for line in lines[1:])
    assert max(map(len, lines)) <= 80


def test_the_main_help_names_every_command():
    assert set(re.findall(r"^    jobtop (\w+)", jobtop("--help").stdout, re.MULTILINE)) == set(COMMANDS)


@pytest.mark.parametrize(("source", "hint"), [("slrum", "did you mean slurm?"), ("x.jsonl", "jobtop --help")])
def test_a_mistyped_source_gets_a_suggestion(source, hint):
    assert hint in jobtop("export", source, "--view", "jobs").stderr
