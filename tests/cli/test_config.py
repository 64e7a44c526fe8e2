import pytest

from jobtop.config.settings import load_config
from jobtop.config.toml import ConfigError
from jobtop.ui.bindings import resolve_keys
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


def test_a_config_saved_on_windows_reads_the_same(config_folder):
    (config_folder / "config.toml").write_bytes(
        b'\xef\xbb\xbfSlow = "2S"\r\n\r\n[Columns]\r\nJobs = ["ID", "Name"]\r\n'
    )
    config = load_config()
    assert (config.slow_s, config.columns) == (2, {"jobs": ("id", "name")})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('them = "dark"', "them: unknown key; did you mean theme?"),
        ("theme = dark", "theme: Invalid value"),
        ("keep = -1", "keep: expected int >= 1"),
        ('slow = "soon"', "slow: expected a duration"),
        ('[slow_rules]\n"db.query" = true', "slow_rules.db.query: expected"),
        ("[slow_rules]\ndb.query = 1", "slow_rules.db: expected a value, not a table; put a name with dots in quotes"),
        ('[columns]\njobs = ["nmae"]', "columns.jobs: jobs has no column 'nmae'; did you mean name?"),
        ('[sources.a]\ntoken = "x"', "sources.a.token: unknown key; did you mean token_file?"),
        ("[sources.a]", "sources.a.address: is required"),
        ('[keys]\nexprot = "x"', "keys.exprot: unknown key; did you mean export?"),
        ('[keys]\nexport = "banana"', "keys.export: expected a key"),
        ('[keys]\nexport = "q"', "keys.export: q is the key for quit"),
        ('[keys]\nexport = "Ctrl+C"', "keys.export: ctrl+c is kept"),
    ],
)
def test_a_mistake_names_the_file_and_the_key(config_folder, text, message):
    path = config_folder / "config.toml"
    path.write_text(text)
    with pytest.raises(ConfigError) as mistake:
        resolve_keys(load_config())
    assert str(mistake.value).startswith(f"{path}: {message}")


@pytest.mark.parametrize(
    ("text", "key"), [('theme = "drak"', "theme"), ('default_sources = "ws://"', "default_sources")]
)
def test_the_dashboard_refuses_a_bad_config_before_it_takes_the_screen(config_folder, text, key):
    (config_folder / "config.toml").write_text(text)
    for done in (jobtop("config"), jobtop()):
        assert (done.returncode, f"config.toml: {key}: " in done.stderr) == (2, True)


def test_config_names_each_unknown_source_and_suggests_the_nearest(config_folder):
    (config_folder / "config.toml").write_text(
        'default_sources = ["slrum:all", "x=prdo", "prod", "wss//host:1"]\n'
        '[sources]\nprod = "local"\nlab = "k8:lab"\nold = "http://host"'
    )
    done = jobtop("config")
    assert (done.returncode, "sources.prod.address" in done.stdout) == (2, True)
    assert [line.partition("config.toml: ")[2].partition("; use")[0] for line in done.stderr.splitlines()] == [
        "sources.lab.address: no source or file is called 'k8'; did you mean k8s?",
        "sources.old.address: no kind of source is called 'http'",
        "default_sources: no source or file is called 'slrum'; did you mean slurm?",
        "default_sources: no source or file is called 'prdo'; did you mean prod?",
        "default_sources: there is no file wss//host:1 at present",
    ]


def test_config_connects_to_nothing_and_only_warns_of_a_file_that_is_not_there(config_folder, server):
    host = f"127.0.0.1:{server.port}"
    sources = [server.url, f"dask+ws://{host}", f"proactive+http://ann@{host}", f"ducc+http://{host}", "k8s", "slurm"]
    (config_folder / "config.toml").write_text(f"default_sources = {[*sources, str(STREAM), 'tonight.jsonl']}")
    done = jobtop("config")
    assert (done.returncode, server.requests) == (0, [])
    assert done.stderr.partition("config.toml: ")[2] == "default_sources: there is no file tonight.jsonl at present\n"


def test_themes_lists_the_users_own_and_names_a_broken_ones_file_and_key(config_folder):
    (config_folder / "themes" / "Mine.TOML").write_bytes(b'\xef\xbb\xbfPrimary = "#FF0000"\r\n')
    (config_folder / "themes" / "broken.toml").write_text('[variables]\nexchange-slow = "sluggish"')
    done = jobtop("themes")
    assert done.stdout.split() == ["ansi", "colorblind", "dark", "high-contrast", "light", "mine"]
    assert "broken.toml: variables.exchange-slow: expected a colour" in done.stderr


def test_config_names_a_path_that_the_locale_cannot_spell(config_folder):
    (config_folder / "config.toml").write_text('default_sources = "café.jsonl"', encoding="utf-8")
    done = jobtop("config", env={"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"})
    assert (done.returncode, "default_sources: 'ascii' codec" in done.stderr) == (2, True)
