import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from jobtop.config.keymap import ACTIONS
from jobtop.config.settings import load_config
from jobtop.protocol.events import EVENT_TYPES
from jobtop.ui.bindings import resolve_keys
from jobtop.ui.theme.loader import load_theme
from jobtop.views.vocabulary import parse_query
from tests.docs import ROOT, blocks, page
from tests.servers import exported, jobtop, relay, scrape
from tests.terminal import JOBTOP, Terminal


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


@pytest.mark.parametrize(
    "name", ["usage", "findings", "recording", "profiles", "reporting", "ducc", "maps", "inside", "totals", "alerts"]
)
def test_the_examples_that_need_no_cluster_work(name):
    script = blocks(name, "sh")[-1 if name == "ducc" else 0]
    env = os.environ | {"PATH": f"{Path(JOBTOP).parent}:{os.environ['PATH']}"}
    for line in script.splitlines():
        before = set(Path().iterdir())
        done = subprocess.run(["sh", "-c", line], env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert done.stdout or done.stderr or any(path.stat().st_size for path in set(Path().iterdir()) - before), line


def test_the_example_alerts_load_and_every_metric_is_documented(config_folder):
    (config_folder / "config.toml").write_text(blocks("alerts", "toml")[0])
    assert [rule.for_s for rule in load_config().alerts] == [60, 0]
    with relay("demo", "--no-auth") as served:
        names = re.findall(r"# TYPE jobtop_(\w+)", scrape(served).text)
    assert len(names) > 30
    assert [name for name in names if f"`{re.sub('^queue_', 'usage_', name)}`" not in page("alerts")] == []


def test_the_reporting_examples_give_their_phases():
    for program, language in ((sys.executable, "python"), ("sh", "bash")):
        [source] = blocks("reporting", language)
        assert jobtop("run", "-o", "run.jsonl", program, "-c", source).stderr == ""
        assert [row["name"] for row in exported("run.jsonl", "--view", "phases")] == ["load", "solve"]


def test_the_example_profile_reads_as_the_table_says():
    Path("profile").write_text(blocks("profiles", "json")[0])
    [row] = exported("profile", "--view", "phases")
    assert (row["duration_s"], row["threads"], row["metrics"]) == (12.5, 4, {"PM_CPU_Usage": 0.9})


@pytest.fixture
def spool(tmp_path):
    """Build the example source as its author would, and return what puts it on the path."""
    [module, *_], [project, *_] = blocks("new-source", "python"), blocks("new-source", "toml")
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
    [archive] = [block for block in blocks("new-source", "python") if "JobHistory" in block]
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
    for path in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for name, anchor in re.findall(r"\]\((?!https://)([^)#]*)#?([^)]*)\)", path.read_text()):
            target = path.parent / name if name else path
            assert target.exists(), (path.name, name)
            if anchor:
                headings = re.findall("^#+ (.*)", target.read_text(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
                assert anchor in anchors, (path.name, anchor)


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
