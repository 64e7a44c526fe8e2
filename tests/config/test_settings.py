"""Reading `config.toml`."""

import pytest

from jobtop.config.settings import load_config
from jobtop.config.toml import ConfigError
from jobtop.ui.bindings import resolve_keys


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
