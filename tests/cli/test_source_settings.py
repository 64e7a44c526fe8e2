"""A plugin's own settings, from `[sources.NAME]` in the config to the source."""

import re
from pathlib import Path

import pytest

from tests.servers import exported, jobtop

PLUGIN = """
from jobtop.plugin import PolledSource

class Greeter(PolledSource):
    settings = {"greeting": "hello", "count": 1, "api_key": ""}

    def poll(self):
        for number in range(self.settings["count"]):
            yield {"type": "job", "id": str(number), "name": self.settings["greeting"]}
"""


@pytest.fixture
def configure(config_folder, monkeypatch):
    """Install the plugin, and return a function that writes the rest of its table in the config."""
    Path("greeter.py").write_text(PLUGIN)
    (metadata := Path("greeter-1.dist-info")).mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: greeter\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[jobtop.sources]\ngreet = greeter:Greeter\n")
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()))

    def write(text, address="greet://world"):
        (config_folder / "config.toml").write_text(f'[sources.mine]\naddress = "{address}"\n{text}')

    return write


@pytest.mark.parametrize(
    ("source", "names"), [("mine", ["hi", "hi"]), ("greet://world", ["hi", "hi"]), ("greet://other", ["hello"])]
)
def test_settings_reach_the_source_that_is_given_by_name_or_by_address(configure, source, names):
    configure('[sources.mine.settings]\ngreeting = "hi"\ncount = 2')
    assert [row["name"] for row in exported(source, "--view", "jobs")] == names


def test_config_names_each_setting_and_shows_no_value(configure):
    configure('settings = { api_key = "sesame", count = 2 }')
    done = jobtop("config")
    rows = {name: value for name, value, _ in (re.split("  +", line) for line in done.stdout.splitlines())}
    assert (done.returncode, done.stderr, "sesame" in done.stdout) == (0, "", False)
    assert {name: value for name, value in rows.items() if name.startswith("sources.")} == {
        "sources.mine.address": "greet://world",
        "sources.mine.settings.api_key": "set",
        "sources.mine.settings.count": "set",
    }


@pytest.mark.parametrize(
    ("address", "text", "message"),
    [
        ("greet://world", 'settings = { apikey = "sesame" }', "settings.apikey: no such setting; use greeting,"),
        ("greet://world", 'settings = { count = "sesame" }', "settings.count: expected a number"),
        ("greet://world", 'settings = "sesame"', "settings: expected"),
        ("greet://world", 'api_key = "sesame"', "api_key: unknown key"),
        ("demo", 'settings = { api_key = "sesame" }', "settings.api_key: no such setting; this source has none"),
        ("run.jsonl", 'settings = { api_key = "sesame" }', "settings.api_key: no such setting; this source has none"),
    ],
)
def test_a_wrong_setting_is_named_without_its_value(configure, address, text, message):
    configure(text, address)
    for words in (["config"], ["export", "mine", "--view", "jobs"], ["export", address, "--view", "jobs"]):
        done = jobtop(*words)
        assert (done.returncode, f"config.toml: sources.mine.{message}" in done.stderr) == (2, True), done.stderr
        assert "sesame" not in done.stdout + done.stderr
