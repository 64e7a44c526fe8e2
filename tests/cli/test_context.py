"""How flags, variables and the config combine."""

import pytest

from tests.events import DATA, node, synced
from tests.servers import EventServer, exported, jobtop

STREAM = DATA / "stream.jsonl"


def test_flags_win_over_variables_and_variables_over_the_config(config_folder):
    (config_folder / "config.toml").write_text(f'default_sources = ["{STREAM}"]\nkeep = 1')
    assert len(exported("--view", "exchanges")) == 1
    assert len(exported("--view", "exchanges", env={"JOBTOP_KEEP": "2"})) == 2
    assert len(exported("--view", "exchanges", "--keep", "3", env={"JOBTOP_KEEP": "2"})) == 3


def test_a_rule_for_a_name_wins_over_the_flag(config_folder):
    (config_folder / "config.toml").write_text('[slow_rules]\nSubmitJob = "2s"')
    assert [row["slow"] for row in exported(STREAM, "--view", "exchanges", "--slow", "1m")] == [True, False, False]


def test_each_named_source_gets_its_own_token(config_folder, server):
    with EventServer() as other:
        text = ""
        for name, each in (("a", server), ("b", other)):
            each.greeting = [synced(node("n", "busy"))]
            (config_folder / name).write_text(f"token-{name}")
            text += f'[sources.{name}]\naddress = "{each.url}"\ntoken_file = "{name}"\n'
        (config_folder / "config.toml").write_text(text)
        assert [row["source"] for row in exported("a", "b", "--view", "nodes")] == ["a", "b"]
    assert [each.requests[0].headers["Authorization"] for each in (server, other)] == [
        "Bearer token-a",
        "Bearer token-b",
    ]


@pytest.mark.parametrize(
    ("text", "key"), [('theme = "drak"', "theme"), ('default_sources = "ws://"', "default_sources")]
)
def test_the_dashboard_refuses_a_bad_config_before_it_draws(config_folder, text, key):
    (config_folder / "config.toml").write_text(text)
    for done in (jobtop("config"), jobtop()):
        assert (done.returncode, f"config.toml: {key}: " in done.stderr) == (2, True)
