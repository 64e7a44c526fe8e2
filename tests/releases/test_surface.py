"""Everything that each release offered is still offered."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from jobtop.protocol.validation import RejectedEvent, validate_events
from tests.events import small_cluster
from tests.releases import surface


@pytest.fixture
def offered(folder):
    return json.loads((folder / "surface.json").read_text())


def gone(released_sets, todays_sets):
    """Return what each of a release's sets has lost. A set that is gone itself has lost everything."""
    lost = {name: set(items) - set(todays_sets.get(name, ())) for name, items in released_sets.items()}
    return {name: items for name, items in lost.items() if items}


def test_every_command_takes_its_options(today, offered):
    for command, released_options in offered["options"].items():
        options = surface.options(today, command)
        takes_value = {flag: bool(options[flag]) for flag in released_options if flag in options}
        assert takes_value == {flag: bool(value) for flag, value in released_options.items()}, command
        for flag, choices in released_options.items():
            if isinstance(choices, list) and isinstance(options[flag], list):
                assert set(choices) <= set(options[flag]), (command, flag)


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_each_shell_has_a_completion_script(today, shell):
    assert "_JOBTOP_COMPLETE" in today.run("completion", shell).stdout


def test_the_exit_statuses_keep_their_meanings(today):
    Path("empty.jsonl").write_text('{"type": "node"}\n')
    today.run("export", "empty.jsonl", "--view", "nodes", status=1)
    today.run("export", "recording.jsonl.gz", "--view", "no-such-view", status=2)
    Path("config/jobtop/config.toml").write_text("keep = 'many'")
    today.run("config", status=2)


def test_every_setting_and_key_action_is_read_from_the_config(today, offered):
    settings = surface.settings(today, "--config", "config.toml")
    from_the_file = {name: row for name, row in offered["settings"].items() if row[1] == "config.toml"}
    assert len(from_the_file) > 60
    assert {name: settings.get(name) for name in from_the_file} == from_the_file


@pytest.mark.parametrize("secrets_are_in_files", [False, True])
def test_every_variable_sets_its_setting(today, secrets_are_in_files):
    for name in ("ca.pem", "secret"):
        Path(name).write_text("text")
    values = {"theme": "light", "ascii": "true", "keep": "7", "history": "2.0M", "slow": "3s", "interval": "4s"}
    values |= {"timezone": "Asia/Tokyo", "ca_file": "ca.pem", "log_file": "log", "config": "config.toml"}
    expected = {name: [value, f"JOBTOP_{name.upper()}"] for name, value in values.items()}
    env = {variable: value for value, variable in expected.values()}
    for name in ("token", "password"):
        variable = f"JOBTOP_{name.upper()}{'_FILE' if secrets_are_in_files else ''}"
        env[variable] = "secret"
        expected[name] = ["in secret" if secrets_are_in_files else "set", variable]
    settings = surface.settings(today, env=env)
    assert {name: settings[name] for name in expected} == expected


def test_every_theme_is_there(today, offered):
    assert {*offered["themes"], "mine"} <= set(surface.themes(today))


def test_every_event_field_allows_what_it_did(today, offered):
    fields = surface.event_fields(today)
    assert gone(offered["event_fields"], fields) == {}
    released_types = {name.partition(".")[0] for name in offered["event_fields"]}
    added = [name for name in fields.keys() - offered["event_fields"] if name.partition(".")[0] in released_types]
    assert [name for name in added if "absent" not in fields[name]] == []


def test_every_entry_point_loads(today, offered):
    assert gone(offered["entry_points"], surface.entry_points(today)) == {}


def test_every_python_name_takes_the_same_arguments(today, offered):
    for name, parameters in surface.signatures(today, offered["signatures"]).items():
        released_parameters = offered["signatures"][name]
        assert parameters[: len(released_parameters)] == released_parameters, name
        assert all("=" in added or added.startswith("*") for added in parameters[len(released_parameters) :]), name


def test_a_program_that_reports_itself_gives_the_same_rows(today):
    today.run("run", "--job", "sample", "-o", "new.jsonl", "--", sys.executable, "program.py", status=3)
    columns = {
        "jobs": "id,state,exit",
        "processes": "work_done,work_error",
        "phases": "name",
        "exchanges": "name,status",
    }
    for view, names in columns.items():
        rows = today.rows("old=run.jsonl", "new=new.jsonl", "--view", view, "--columns", f"source,{names}")
        old, new = (sorted(str([*row.values()][1:]) for row in rows if row["source"] == run) for run in ("old", "new"))
        assert new == old != []


def test_a_plugin_written_from_the_manual_works(today):
    metadata = Path("site/jobtop_spool-1.dist-info")
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: jobtop-spool\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[jobtop.sources]\nspool = spool:SpoolSource\n")
    shutil.copy("spool.py", "site")
    with_plugin = today.with_packages(Path("site").resolve())

    Path("queue").mkdir()
    Path("queue/first").touch()
    with with_plugin.dashboard("spool:queue", "--interval", "100ms") as terminal:
        terminal.wait_for("first", "pending")
        Path("queue/first").rename("queue/second")
        terminal.wait_for("second", "unknown")
    assert "gone is not a folder" in with_plugin.run("export", "spool:gone", "--view", "jobs", status=1).stderr


def test_a_producers_own_use_of_a_name_that_has_since_become_a_field_costs_only_that_field(today, offered):
    examples = {each["type"]: each for each in small_cluster()}
    for name in surface.event_fields(today).keys() - offered["event_fields"]:
        tag, _, field = name.partition(".")
        if example := examples.get(tag):
            [result] = validate_events([{**example, field: [{"mine": []}]}])
            assert not isinstance(result, RejectedEvent), name
