import pytest

from jobtop.config.settings import load_config
from jobtop.config.toml import ConfigError
from tests.servers import jobtop

RULE = '[[alerts]]\nname = "lost a node"\nview = "nodes"\n'


def load(config_folder, text):
    (config_folder / "config.toml").write_text(text)
    return load_config().alerts


def test_a_rule_is_read_in_any_letter_case(config_folder):
    [rule] = load(
        config_folder,
        '[[Alerts]]\nNAME = "hog"\nView = "Usage"\nby = "Account"\nfilter = "GPUS>8"\n'
        'for = "1M"\nrun = ["bin/page", "x"]',
    )
    assert (rule.name, rule.view.column("group").title, rule.for_s) == ("hog", "ACCOUNT", 60)
    assert rule.command == (f"{config_folder}/bin/page", "x")
    assert rule.summary == f"usage GPUS>8, for 60s, run {config_folder}/bin/page"


def test_a_view_may_be_named_by_an_alias(config_folder):
    [rule] = load(config_folder, '[columns]\npods = ["pod", "rss"]\n' + RULE.replace("nodes", "free"))
    assert (rule.view.name, load_config().columns) == ("capacity", {"processes": ("id", "rss_bytes")})


@pytest.mark.parametrize("text", ["state:draining", "partition:gpu", "label.zone:a", "a100"])
def test_a_filter_may_use_what_no_source_has_said_yet(config_folder, text):
    assert load(config_folder, f'{RULE}filter = "{text}"')[0].query.text == text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (RULE + 'filter = "stat:down"', 'alert "lost a node": filter: stat: no such field; did you mean stat'),
        (RULE + 'filter = "user:ann"', 'alert "lost a node": filter: user:ann does not apply to nodes'),
        (RULE + 'filter = "state:failed"', "state:failed does not apply to nodes"),
        (RULE + 'for = "soon"', 'alert "lost a node": for: expected a duration'),
        (RULE + "for = -1", "for: expected a duration"),
        (RULE + 'run = "notify now"', "run: expected a list such as"),
        (RULE + "run = []", "run: expected a program"),
        (RULE + 'timeout = "1h"', "timeout: expected more than 0s, and 5m at most"),
        (RULE + 'by = "user"', "by: only usage can be grouped"),
        (RULE + 'filtre = "x"', 'alert "lost a node": filtre: unknown key; did you mean filter?'),
        (RULE.replace("nodes", "nodez"), "view: there is no view 'nodez'; did you mean nodes?"),
        (RULE + RULE, "two alerts have this name"),
        (RULE + '[[alerts]]\nview = "jobs"', "alert number 2: name: is required"),
        ('[[alerts]]\nname = "x"', 'alert "x": view: is required'),
        (RULE.replace("[[alerts]]", "[alerts]"), "expected [[alerts]], with two brackets"),
        (RULE * 101, "100 at most"),
    ],
)
def test_a_bad_rule_is_named(config_folder, text, message):
    with pytest.raises(ConfigError) as raised:
        load(config_folder, text)
    assert message in str(raised.value)


@pytest.mark.parametrize("command", [["demo"], ["serve", "demo", "--listen", "127.0.0.1:0"]])
def test_a_bad_rule_is_status_2_at_the_start(config_folder, command):
    (config_folder / "config.toml").write_text(RULE + 'filter = "user:ann"')
    done = jobtop(*command)
    assert (done.returncode, "lost a node" in done.stderr) == (2, True)
