import re
import subprocess
import sys
from pathlib import Path

import pytest

from jobtop.config.settings import load_config
from jobtop.keymap import ACTIONS
from jobtop.model.events import EVENT_TYPES
from jobtop.ui.bindings import resolve_keys
from jobtop.ui.theming import load_theme
from jobtop.views.query import parse_query
from tests.servers import exported
from tests.terminal import JOBTOP

ROOT = Path(__file__).parents[1]


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text()


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)


def test_the_producer_is_fifteen_lines_and_feeds_jobtop():
    [program] = blocks("protocol", "python")
    assert len(program.splitlines()) == 15
    with subprocess.Popen([sys.executable, "-c", program, "0"], stdout=subprocess.PIPE, text=True) as producer:
        try:
            port = producer.stdout.readline().split()[-1]
            first, *_ = exported(f"ws://127.0.0.1:{port}", "--view", "exchanges", "--job", "42")
        finally:
            producer.kill()
    assert (first["name"], first["elapsed_s"]) == ("Ping", 0.02)


@pytest.mark.parametrize("command", blocks("usage", "sh")[0].splitlines())
def test_the_export_examples_give_rows(command):
    output = subprocess.check_output([JOBTOP, *command.split()[1:]], text=True) or Path("slow.csv").read_text()
    assert len(output.splitlines()) > 2


def test_the_example_config_and_theme_load(config_folder):
    config, theme = blocks("configuration", "toml")
    (config_folder / "config.toml").write_text(config)
    (config_folder / "themes" / "mine.toml").write_text(theme)
    assert resolve_keys(load_config())["quit"] == ("q", "f10")
    assert load_theme("mine").variables["exchange-slow"] == "bold #EBCB8B"


def test_every_term_in_the_filter_table_parses():
    table = page("usage").partition("## Filter")[2].partition("## Export")[0]
    terms = [term for cell in re.findall(r"^\| (`.*?) \|", table, re.MULTILINE) for term in re.findall("`(.*?)`", cell)]
    assert len(terms) > 20
    assert all(len(parse_query(term).terms) == 1 for term in terms)


def test_every_action_and_every_event_field_is_documented():
    assert [name for name in ACTIONS if f"`{name}`" not in page("usage")] == []
    fields = {field for kind in EVENT_TYPES.values() for field in kind.__struct_fields__} - {"removed"}
    assert [field for field in fields if f"`{field}`" not in page("protocol")] == []
