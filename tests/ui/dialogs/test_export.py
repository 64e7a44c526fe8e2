"""Saving a pane or the screen from the export dialog."""

import csv
import os
import re
from pathlib import Path
from xml.etree import ElementTree

import orjson
import pytest

from jobtop.export.catalog import FORMATS
from jobtop.export.files import write_atomically
from jobtop.recording.recorder import Recorder
from jobtop.recording.rotation import RotatingFile
from jobtop.ui.panes.export import PaneExport
from jobtop.views.jobs import JOBS
from tests.events import ODD_NAMES, job, process, small_cluster
from tests.servers import eventually


async def test_enter_saves_the_suggested_name_and_says_where(dashboard):
    async with dashboard(size=(240, 45)) as user:
        await user.press("e", "enter")
        await user.sees("Saved 3 rows to")
        [path] = Path.cwd().glob("jobtop-jobs-*.csv")
        await user.sees(str(path))
    assert [row["id"] for row in csv.DictReader(path.read_text().splitlines())] == ["42", "420", "43"]


async def test_typing_replaces_the_name_and_all_rows_are_saved_as_filtered_and_sorted(dashboard):
    async with dashboard([job(n, user="ab"[n % 2]) for n in range(200)], query="user:a") as user:
        await user.press("S", "e", *"out.json", "enter")
        await user.sees("Saved 100 rows")
    assert [row["id"] for row in orjson.loads(Path("out.json").read_bytes())] == [str(n) for n in range(198, -1, -2)]


@pytest.mark.parametrize(("pane", "heading"), [("1", "| STATE |"), ("2", "| WINDOW |"), ("4", "| SEQ |")])
async def test_it_saves_the_focused_pane(dashboard, pane, heading):
    async with dashboard() as user:
        await user.press(pane, "e", *"a.md", "enter")
        await user.sees("Saved")
    assert Path("a.md").read_text().startswith(heading)


KEYS_TO_PANE = {
    "jobs": [],
    "usage": ["3"],
    "capacity": ["1", "1"],
    "exchanges": ["4"],
    "nodes": ["1", "G", "enter"],
    "latency": ["b"],
    "processes": ["enter"],
    "phases": ["enter", "tab"],
}


@pytest.mark.parametrize("view_name", KEYS_TO_PANE)
async def test_every_column_on_screen_is_in_the_file_in_every_format(dashboard, view_name):
    async with dashboard([*small_cluster(), process("42", "0", cpu_percent=150)], size=(200, 45)) as user:
        await user.press(*KEYS_TO_PANE[view_name])
        pane = user.app.screen.pane
        assert pane.view.name == view_name
        await eventually(lambda: pane.slots, lambda: user.text)
        shown = [slot.column for slot in pane.slots if pane.view.find_column(slot.column.id)]
        snapshot = PaneExport(pane)
    for name in [name for name in FORMATS if not FORMATS[name].holds_one_job]:
        text = "".join(FORMATS[name](snapshot.to_table(name)))
        if FORMATS[name].is_for_people:
            assert [column.title for column in shown if column.title not in text.splitlines()[0]] == []
        else:
            assert {column.id for column in shown} <= set(re.findall(r"\w+", text)), name


async def test_the_jobs_worked_out_figures_follow_the_usual_columns_even_on_a_narrow_screen(dashboard):
    async with dashboard([*small_cluster(), process("42", "0", cpu_percent=150)], size=(80, 24)) as user:
        await user.press("e", *"a.csv", "enter")
        await user.sees("Saved")
    train, index, _ = csv.DictReader(Path("a.csv").read_text().splitlines())
    assert (index["slow_exchanges"], train["cores"], train["total_rss_bytes"]) == ("1", "1.5", str(5 * 2**30 + 2**20))
    usual = [column.id for column in JOBS.columns if not column.is_derived]
    assert list(train)[: len(usual)] == usual


async def test_text_has_the_configs_columns_and_the_fields_under_the_processes(dashboard, config_folder):
    (config_folder / "config.toml").write_text('[columns]\njobs = ["id", "aliases"]')
    async with dashboard() as user:
        await user.press("e", *"a.md", "enter")
        await user.sees("a.md", "Saved")
        await user.press("enter", "G")
        await user.sees("/logs/42")
        await user.press("e", *"b.md", "enter")
        await user.sees("b.md", "Saved")
    assert "| 7_1 |" in Path("a.md").read_text()
    assert "| /logs/42 |" in Path("b.md").read_text()


async def test_activity_is_saved_with_the_figures_for_now(dashboard):
    async with dashboard() as user:
        await user.sees("80.0% of nodes busy")
        await user.press("2", "e", *"a.json", "enter")
        await user.sees("Saved")
    now = orjson.loads(Path("a.json").read_bytes())[-1]
    assert (now["window"], now["active_percent"], now["gpu_percent"]) == ("now", 80, 50)


async def test_it_asks_before_overwriting(dashboard):
    Path("a.csv").write_text("precious")
    async with dashboard() as user:
        await user.press("e", *"a.csv", "enter")
        await user.sees("Overwrite it?")
        await user.press("enter", "n")
        await user.sees("picks the format")
        assert Path("a.csv").read_text() == "precious"
        await user.press("enter", "y")
        await user.sees("Saved")
    assert "train" in Path("a.csv").read_text()


async def test_it_refuses_to_overwrite_its_own_recording_by_any_name(dashboard):
    async with dashboard() as user:
        files = RotatingFile(Path("night.jsonl"), rotation=None, may_overwrite=False, is_private=lambda: False)
        user.app.context.recorder = Recorder(user.app.session, files)
        Path("link").symlink_to("night.jsonl")
        for name in ("night.jsonl", "link"):
            await user.press("e", *name, "enter")
            await user.sees("is recording to that file", but_not=["Overwrite"])
            await user.press("escape")
        files.close()


async def test_a_failure_stays_in_the_dialog(dashboard):
    async with dashboard() as user:
        await user.press("e", *"no/[/a].csv", "enter")
        await user.sees("Cannot write", "Export jobs")
        await user.press("escape")
        await user.sees("q quit", but_not=["Export jobs"])


async def test_svg_is_the_whole_screen_without_the_dialog(dashboard):
    async with dashboard([job(n, name=name) for n, name in enumerate([*ODD_NAMES, "<b>&\uffff"])]) as user:
        await user.sees("train[gpu]")
        await user.press("e", *"a.svg", "enter")
        await user.sees("Saved the screen")
    root = ElementTree.parse("a.svg").getroot()
    assert root.get("{http://www.w3.org/XML/1998/namespace}space") == "preserve"
    text = "".join(root.itertext())
    assert ("Activity" in text, "train[gpu]" in text, "picks" in text) == (True, True, False)


def test_a_write_that_fails_half_way_leaves_the_old_file_and_no_litter():
    def pieces():
        yield "half"
        raise OSError("disk full")

    Path("a").write_text("whole")
    with pytest.raises(OSError, match="disk full"):
        write_atomically(Path("a"), pieces())
    assert [(path.name, path.read_text()) for path in Path.cwd().iterdir()] == [("a", "whole")]


async def test_an_unknown_extension_is_saved_as_text_and_says_so(dashboard):
    async with dashboard() as user:
        await user.press("e", *"a.xlsx", "enter")
        await user.sees("Saved 3 rows as text")


async def test_a_write_that_hangs_can_be_cancelled(dashboard):
    os.mkfifo("pipe.csv")
    async with dashboard() as user:
        await user.press("e", *"pipe.csv", "enter", "y")
        await user.sees("Saving")
        await user.press("escape")
        await user.sees("cancelled")
    assert Path("pipe.csv").read_text() == ""
