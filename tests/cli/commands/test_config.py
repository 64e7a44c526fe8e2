"""`jobtop config`."""

import re

from tests.events import DATA
from tests.servers import jobtop

STREAM = DATA / "stream.jsonl"


def test_config_says_where_each_setting_came_from_and_shows_no_secret(config_folder):
    (config_folder / "config.toml").write_text(
        'keep = 5\nslow = "1m"\nhistory = "64M"\ntheme = "light"\n'
        '[sources]\na = "ws://host:1/?key=sesame"\nb = "ws://ann:sesame@host"'
    )
    done = jobtop("config", "--keep", "7", env={"JOBTOP_SLOW": "250ms", "JOBTOP_KEEP": "6", "JOBTOP_TOKEN": "sesame"})
    rows = {name: tuple(rest) for name, *rest in (re.split("  +", line) for line in done.stdout.splitlines())}
    assert [rows[name] for name in ("keep", "slow", "history", "timezone", "token", "sources.a.address")] == [
        ("7", "--keep"),
        ("0.25s", "JOBTOP_SLOW"),
        ("64.0M", "config.toml"),
        ("this machine's", "default"),
        ("set", "JOBTOP_TOKEN"),
        ("ws://host:1/", "config.toml"),
    ]
    assert "sesame" not in done.stdout + done.stderr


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


def test_config_names_a_path_that_the_locale_cannot_spell(config_folder):
    (config_folder / "config.toml").write_text('default_sources = "café.jsonl"', encoding="utf-8")
    done = jobtop("config", env={"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"})
    assert (done.returncode, "default_sources: 'ascii' codec" in done.stderr) == (2, True)


def test_config_names_the_file_of_each_setting(invoke, config_folder, site_folder):
    site = site_folder / "config.toml"
    site.write_text('keep = 5\nslow = "1m"\ndefault_sources = "a"\n[sources]\na = "demo"\nb = "local"\nc = "k8:lab"')
    (config_folder / "config.toml").write_text('keep = 6\nsources.b = "demo"')
    done = invoke("config")
    origins = {name: origin for name, _, origin in (re.split("  +", line) for line in done.stdout.splitlines())}
    assert {origins[name] for name in ("slow", "default_sources", "sources.a.address")} == {str(site)}
    assert {origins[name] for name in ("keep", "sources.b.address")} == {"config.toml"}
    assert done.stderr.startswith(f"jobtop: {site}: sources.c.address: no source")


def test_config_warns_of_a_missing_token_file_and_alert_program(invoke, config_folder):
    (config_folder / "here.token").touch()
    (config_folder / "config.toml").write_text(
        'sources.a = { address = "ws://host:1", token_file = "gone.token" }\n'
        'sources.b = { address = "ws://host:2", token_file = "here.token" }\n'
        'alerts = [{ name = "x", view = "jobs", run = ["gone"] }, { name = "y", view = "jobs", run = ["true"] }]'
    )
    done = invoke("config")
    keys = [line.split(": ")[2] for line in done.stderr.splitlines()]
    assert (done.returncode, keys) == (0, ["sources.a.token_file", 'alert "x"'])


def test_config_shows_no_argument_of_a_mistyped_command(invoke, config_folder):
    (config_folder / "config.toml").write_text('sources.a = "exce:client --key sesame"\nsources.b = "wss//h/?k=sesame"')
    done = invoke("config")
    assert ("exce:…" in done.stdout, "sesame" in done.stdout + done.stderr) == (True, False)


def test_with_no_sources_config_shows_an_example_that_works(invoke, config_folder):
    _, *example = invoke("config").stderr.splitlines()
    (config_folder / "config.toml").write_text("\n".join(example))
    done = invoke("config")
    assert (len(example), done.returncode, done.stderr) == (3, 0, "")
