import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from jobtop.cli.command_loader import load_command
from jobtop.cli.table_choice import TableOptions
from jobtop.config.keymap import ACTIONS
from jobtop.config.settings import load_config
from jobtop.protocol.events import EVENT_TYPES
from jobtop.ui.bindings import resolve_keys
from jobtop.ui.theme.loader import load_theme
from jobtop.views.catalog import VIEWS
from jobtop.views.vocabulary import parse_query
from tests.docs import DOCS, PAGES, ROOT, blocks, links, page
from tests.servers import exported, jobtop, relay, scrape
from tests.terminal import ESCAPE, JOBTOP, Terminal

NEED_A_SERVER = ("how-to/run-a-relay-for-a-site", "how-to/watch-my-own-stream")
"""Each has a test of its own, which follows the page against a real server."""
KEYS = {"Enter": "\r", "Esc": ESCAPE, "Space": " ", "Down": "\x1b[B"}


def shell_lines(name, language):
    return "".join(blocks(name, language)).replace("\\\n", " ").splitlines()


def jobtop_arguments(line):
    """Return the words after `jobtop` in a shell line, up to the end of that command, or None if it runs no jobtop."""
    words = shlex.split(line.replace("$(hostname)", "host"), comments=True)
    starts = [index for index, word in enumerate(words) if word == "jobtop"]
    if not starts or words[0] == "useradd":
        return None
    words = words[starts[0] + 1 :]
    return words[: next((index for index, word in enumerate(words) if word in ("|", "&", "&&", ">")), None)]


def test_the_tour_shows_what_it_says():
    """Press each key of the page in turn, and wait for each phrase in bold."""
    steps = re.findall(r"<kbd>(.*?)</kbd>|\*\*(.*?)\*\*", " ".join(page("tour").split()))
    [start] = shell_lines("tour", "bash")
    with Terminal(JOBTOP, *jobtop_arguments(start), size=(120, 40)) as terminal:
        for key, phrase in steps:
            terminal.type(KEYS.get(key, key))
            terminal.wait_until(lambda phrase=phrase: phrase in " ".join(terminal.text.split()))
        assert terminal.wait_for_exit() == 0


def test_the_producer_is_fifteen_lines_and_feeds_jobtop():
    [program] = blocks("reference/protocol", "python")
    assert len(program.splitlines()) == 15
    with subprocess.Popen([sys.executable, "-c", program, "0"], stdout=subprocess.PIPE, text=True) as producer:
        try:
            port = producer.stdout.readline().split()[-1]
            first, *_ = exported(f"ws://127.0.0.1:{port}", "--view", "exchanges", "--job", "42")
        finally:
            producer.kill()
    assert (first["name"], first["elapsed_s"]) == ("Ping", 0.02)


@pytest.mark.parametrize("name", [name for name in PAGES if blocks(name, "sh") and name not in NEED_A_SERVER])
def test_the_examples_that_need_no_cluster_work(name):
    env = os.environ | {"PATH": f"{Path(JOBTOP).parent}:{os.environ['PATH']}"}
    for line in shell_lines(name, "sh"):
        before = set(Path().iterdir())
        done = subprocess.run(["sh", "-c", line], env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert done.stdout or done.stderr or any(path.stat().st_size for path in set(Path().iterdir()) - before), line


@pytest.mark.parametrize("name", [name for name in PAGES if any(map(jobtop_arguments, shell_lines(name, "bash")))])
def test_the_examples_that_need_a_cluster_or_a_terminal_parse(name):
    for file in ("run.jsonl", "my.jq", "pods.jq"):
        Path(file).write_text(".")
    for words in filter(None, map(jobtop_arguments, shell_lines(name, "bash"))):
        program, command, arguments = load_command(words)
        options = command.make_context(program, arguments).params
        parse_query(options.get("filter_text") or "")
        if options.get("view_name"):
            TableOptions.pop_from(options).choose()


def test_the_example_alerts_load_and_leave_out_drained_nodes(config_folder):
    rules = [*blocks("how-to/tell-me-when", "toml"), *blocks("reference/alerts", "toml")]
    (config_folder / "config.toml").write_text("".join(rules))
    assert [rule.for_s for rule in load_config().alerts] == [60, 0]
    Path("nodes.jsonl").write_text(
        '{"type": "node", "id": "n1", "state": "down", "detail": "drained (idle+drain)"}\n'
        '{"type": "node", "id": "n2", "state": "lost", "detail": "down+not_responding"}\n'
    )
    [rule] = tomllib.loads(rules[0])["alerts"]
    assert [row["id"] for row in exported("nodes.jsonl", "--view", rule["view"], "--filter", rule["filter"])] == ["n2"]


def test_every_metric_is_documented():
    with relay("demo", "--no-auth") as served:
        names = re.findall(r"# TYPE jobtop_(\w+)", scrape(served).text)
    assert len(names) > 30
    assert [name for name in names if f"`{re.sub('^queue_', 'usage_', name)}`" not in page("reference/alerts")] == []


def test_the_reporting_examples_give_their_phases():
    [python], shell = blocks("how-to/report-from-my-program", "python"), blocks("reference/reporting", "bash")[-1]
    for program, source in ((sys.executable, python), ("sh", shell)):
        assert jobtop("run", "-o", "run.jsonl", program, "-c", source).stderr == ""
        assert [row["name"] for row in exported("run.jsonl", "--view", "phases")] == ["load", "solve"]


def test_the_example_profile_reads_as_the_table_says():
    Path("profile").write_text(blocks("reference/profiles", "json")[0])
    [row] = exported("profile", "--view", "phases")
    assert (row["duration_s"], row["threads"], row["metrics"]) == (12.5, 4, {"PM_CPU_Usage": 0.9})


@pytest.fixture
def spool(tmp_path):
    """Build the example source as its author would, and return what puts it on the path."""
    [module, *_], [project, *_] = blocks("contributing/new-source", "python"), blocks("contributing/new-source", "toml")
    (folder := tmp_path / "project").mkdir()
    (folder / "spool.py").write_text(module)
    (folder / "pyproject.toml").write_text(f'{project}[tool.hatch.build]\ninclude = ["spool.py"]')
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel"], cwd=folder, check=True)
    shutil.unpack_archive(next(folder.glob("dist/*.whl")), tmp_path / "site", "zip")
    return {"PYTHONPATH": str(tmp_path / "site")}


def test_the_example_source_follows_its_folder(spool):
    (work := Path("work")).mkdir()
    (work / "first").touch()
    assert [row["id"] for row in exported("spool:work", "--view", "jobs", env=spool)] == ["first"]
    with Terminal(JOBTOP, "spool:work", "--interval", "100ms", env=spool) as terminal:
        terminal.wait_for("first", "pending")
        (work / "first").rename(work / "second")
        terminal.wait_for("second", "unknown")
        shutil.rmtree(work)
        terminal.wait_for("stale", "work is not a folder", "second")


def test_the_example_history_finds_a_finished_job(spool):
    [archive] = [block for block in blocks("contributing/new-source", "python") if "JobHistory" in block]
    with Path("site/spool.py").open("a") as module:
        module.write(f"{archive}\nSpoolSource = ArchivedSpoolSource\n")
    for folder in ("work", "work.done"):
        Path(folder).mkdir()
    Path("work.done/first").touch()
    assert [row["id"] for row in exported("spool:work", "--view", "jobs", "--since", "1h", env=spool)] == ["first"]


def test_a_fault_in_a_source_goes_to_the_log_file_and_spares_the_others(spool):
    module = Path("site/spool.py")
    module.write_text(module.read_text().replace("folder.is_dir()", "1 / 0"))
    done = jobtop("export", "spool:work", "demo", "--view", "jobs", "--log-file", "log", env=spool)
    assert (done.returncode, "running" in done.stdout, "Traceback" in done.stderr) == (1, True, False)
    assert "spool:work: unreachable: a fault in this source's code (ZeroDivisionError)" in done.stderr
    assert 'spool.py", line' in Path("log").read_text()


def test_every_link_leads_somewhere():
    for path in [ROOT / "README.md", *DOCS.rglob("*.md"), *(ROOT / "tests").rglob("README.md")]:
        for target, anchor in links(path):
            assert target.exists(), (path, target)
            if anchor:
                prose = re.sub("```.*?```", "", target.read_text(), flags=re.DOTALL)
                headings = re.findall("^#+ (.*)", prose, re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
                assert anchor in anchors, (path, anchor)


def test_the_index_links_to_every_page():
    index = DOCS / "README.md"
    assert {index, *(target for target, _ in links(index))} == set(DOCS.rglob("*.md"))


def test_every_page_that_the_code_names_exists():
    source = "".join(path.read_text() for path in (ROOT / "tui").rglob("*.py"))
    named = set(re.findall(r"docs/([\w/-]+)\.md", source))
    assert named
    assert named <= set(PAGES)


def test_the_example_config_and_theme_load(config_folder):
    config, theme = blocks("reference/configuration", "toml")
    (config_folder / "config.toml").write_text(config)
    (config_folder / "themes" / "mine.toml").write_text(theme)
    assert resolve_keys(load_config())["quit"] == ("q", "f10")
    assert load_theme("mine").variables["exchange-slow"] == "bold #EBCB8B"


def test_every_term_in_the_filter_table_parses():
    table = page("reference/filter")
    terms = [term for cell in re.findall(r"^\| (`.*?) \|", table, re.MULTILINE) for term in re.findall("`(.*?)`", cell)]
    assert len(terms) > 20
    assert all(len(parse_query(term).terms) == 1 for term in terms)


def test_every_action_view_and_event_field_is_documented():
    assert [name for name in ACTIONS if f"`{name}`" not in page("reference/dashboard")] == []
    assert [name for name in VIEWS if f"| `{name}` |" not in page("reference/views")] == []
    fields = {field for kind in EVENT_TYPES.values() for field in kind.__struct_fields__} - {"removed"}
    assert [field for field in fields if f"`{field}`" not in page("reference/protocol")] == []


def test_every_path_and_method_that_the_architecture_names_exists():
    package, text = ROOT / "tui" / "jobtop", page("architecture")
    paths = re.findall(r"`(\w[\w/]*(?:/|\.py))`", text)
    assert len(paths) > 40
    assert [path for path in paths if not (package / path).exists() and not (ROOT / path).exists()] == []
    source = "".join(path.read_text() for path in package.rglob("*.py"))
    methods = re.findall(r"`([A-Z]\w+)\.(\w+)`", text)
    assert methods
    for owner, method in methods:
        assert re.search(rf"^class {owner}\b(?:.*\n(?=\s))*    def {method}\(", source, re.MULTILINE), (owner, method)


def test_the_architecture_lists_the_layers_that_are_enforced():
    contract = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"][0]
    table = page("architecture").partition("## Layers")[2].partition("\n## ")[0]
    cells = re.findall(r"^\| (`.*?) \|", table, re.MULTILINE)
    listed = [set(re.findall(r"`(\w+)", cell)) for cell in cells]
    assert listed == [set(layer.split(" | ")) for layer in contract["layers"] if layer != "__main__"]
