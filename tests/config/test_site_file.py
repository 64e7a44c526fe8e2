"""The site's `config.toml`, beneath the user's."""

from pathlib import Path

import pytest

from jobtop.cli.context import CommandContext
from jobtop.config.settings import load_config
from jobtop.config.toml import ConfigError
from jobtop.ui.bindings import resolve_keys
from jobtop.ui.theme.loader import configured_theme
from tests.servers import jobtop
from tests.terminal import JOBTOP, Terminal

SITE = """
default_sources = ["relay"]
ascii = true
keep = 5
ca_file = "ca.pem"
slow_rules = { "*" = "1s", Fetch = "2s" }
sources.relay = { address = "wss://relay:1", token_file = "relay.token", map = "relay.jq" }
sources.lab = { address = "wss://lab:1", token_file = "lab.token" }
"""


@pytest.fixture(autouse=True)
def site_file(site_folder):
    (site_folder / "config.toml").write_text(SITE)
    (site_folder / "relay.jq").write_text(".")


def test_its_paths_start_from_its_own_folder(site_folder):
    config = load_config()
    paths = [config.ca_file, config.sources["relay"].token_file, Path(config.load_map("relay").name)]
    assert {path.parent for path in paths} == {site_folder}


def test_the_users_settings_win_even_when_empty_and_a_source_is_replaced_whole(config_folder):
    (config_folder / "config.toml").write_text(
        'default_sources = []\nascii = false\nsources.lab = "ws://mine:1"\nslow_rules = { "db.*" = 3, fetch = 4 }'
    )
    config = load_config()
    assert (config.default_sources, config.ascii, config.keep) == ((), False, 5)
    assert (set(config.sources), config.sources["lab"].token_file) == ({"relay", "lab"}, None)
    assert list(config.slow_rules.items()) == [("db.*", 3), ("fetch", 4), ("*", 1)]


def test_a_given_file_replaces_only_the_users(config_folder):
    (config_folder / "config.toml").write_text("keep = 6")
    Path("other.toml").write_text("slow = 7")
    config = load_config(Path("other.toml"))
    assert (config.keep, config.slow_s) == (5, 7)


def test_it_is_the_first_in_any_absolute_folder_of_the_variable(site_folder, monkeypatch, tmp_path):
    Path("relative/jobtop").mkdir(parents=True)
    Path("relative/jobtop/config.toml").write_text("keep = 9")
    monkeypatch.setenv("XDG_CONFIG_DIRS", f"relative:{tmp_path / 'empty'}:{site_folder.parent}:{tmp_path / 'relative'}")
    assert load_config().keep == 5


@pytest.mark.parametrize(
    ("text", "mode", "problem"),
    [
        ('[[alerts]]\nname = "down"\nview = "nodes"', 0o644, "every user"),
        ("of_a_later_release = 1", 0o644, "of_a_later_release"),
        ("", 0o666, "anyone may write"),
    ],
)
def test_one_that_cannot_be_used_is_ignored_with_a_warning(site_folder, text, mode, problem):
    (site_folder / "config.toml").write_text(f"keep = 5\n{text}")
    (site_folder / "config.toml").chmod(mode)
    assert load_config().keep is None
    done = jobtop("config")
    assert (done.returncode, "ignoring the site's config" in done.stderr, problem in done.stderr) == (0, True, True)


def test_the_users_keys_replace_all_of_the_sites(site_folder, config_folder):
    (site_folder / "config.toml").write_text('keys.export = "x"')
    (config_folder / "config.toml").write_text('keys.filter = "x"')
    assert resolve_keys(load_config())["filter"] == ("x",)


@pytest.mark.parametrize(("text", "check"), [('theme = "nope"', configured_theme), ("keys.quit = []", resolve_keys)])
def test_a_bad_theme_or_key_is_blamed_on_it(site_folder, text, check):
    (site_folder / "config.toml").write_text(text)
    with pytest.raises(ConfigError, match="xdg_config_dirs"):
        check(load_config())


@pytest.mark.parametrize("text", ['theme = "nope"', "keys.quit = []"])
def test_a_bad_theme_or_key_fails_the_check_but_does_not_stop_the_dashboard(site_folder, text):
    (site_folder / "config.toml").write_text(text)
    assert jobtop("config").returncode == 2
    with Terminal(JOBTOP, "demo") as terminal:
        terminal.wait_for("1 Nodes")


@pytest.mark.parametrize(
    ("sites", "users", "is_kept"),
    [
        ('theme = "nope"', 'keys.filter = "x"', lambda preferences: preferences.keys["filter"] == ("x",)),
        ("keys.quit = []", 'theme = "light"', lambda preferences: preferences.theme.name.endswith("light")),
    ],
)
def test_the_users_own_theme_and_keys_outlast_a_mistake_in_the_sites(
    site_folder, config_folder, capsys, sites, users, is_kept
):
    (site_folder / "config.toml").write_text(sites)
    (config_folder / "config.toml").write_text(users)
    assert is_kept(CommandContext(sources=()).build_preferences(None, is_ascii=False))
    assert "ignoring the site's theme and keys" in capsys.readouterr().err
