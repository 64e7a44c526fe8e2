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
