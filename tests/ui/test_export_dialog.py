import csv
import os
from pathlib import Path
from xml.etree import ElementTree

import orjson
import pytest

from jobtop.export.files import write_atomically
from tests.events import ODD_NAMES, job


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
    text = "".join(ElementTree.parse("a.svg").getroot().itertext())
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
