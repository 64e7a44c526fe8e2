"""A view that is added to the catalog needs nothing in `cli` or `config`."""

import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from jobtop.cli import commands
from jobtop.cli.command_loader import load_command
from jobtop.cli.commands import export
from jobtop.cli.completion import print_completions
from jobtop.config.settings import load_config
from tests.events import as_lines, job
from tests.views.trial import OWNERS, RESERVATIONS, add_to_catalog


@pytest.fixture(autouse=True)
def added_views(monkeypatch):
    add_to_catalog(monkeypatch, RESERVATIONS, OWNERS)
    # The command reads the catalog when it is imported. Have it imported afresh, and put the original back afterwards.
    monkeypatch.delitem(sys.modules, export.__name__)
    monkeypatch.delattr(commands, "export")


def run_export(*arguments):
    _, command, _ = load_command(["export"])
    result = CliRunner().invoke(command, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ("--view Reservations --columns job --filter owner:ann --sort -limit_s", ["job", "3", "1"]),
        ("--view owners --columns user,count --sort count", ["user,count", "bob,1", "ann,2"]),
    ],
)
def test_it_is_exported_filtered_and_sorted(options, rows):
    jobs = [job(number, user=user, time_limit_s=60 * number) for number, user in enumerate(["ann", "bob", "ann"], 1)]
    Path("events").write_bytes(as_lines(jobs))
    assert run_export("events", "--format", "csv", *options.split()).split() == rows


def test_it_is_exported_as_it_was_at_an_earlier_moment():
    Path("events").write_bytes(as_lines([job("1", 0, time_limit_s=60), job("2", 120, time_limit_s=60)]))
    options = ["--view", "reservations", "--columns", "job", "--format", "csv"]
    assert run_export("events", *options, "--at", "-1m").split() == ["job", "1"]


def test_the_help_names_it():
    assert "reservations" in run_export("--help")


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("export --view res", "reservations"),
        ("export --view reservations --sort li", "limit_s"),
        ("export --view owners --columns user,ru", "user,running"),
    ],
)
def test_the_shell_completes_it_and_its_columns(monkeypatch, capsys, typed, offered):
    monkeypatch.setenv("COMP_WORDS", f"jobtop {typed}")
    monkeypatch.setenv("COMP_CWORD", str(len(typed.split())))
    print_completions("bash_complete")
    assert capsys.readouterr().out.split() == [f"plain,{offered}"]


def test_the_config_chooses_its_columns(config_folder):
    (config_folder / "config.toml").write_text('[columns]\nreservations = ["owner", "job"]')
    assert load_config().columns == {"reservations": ("owner", "job")}
