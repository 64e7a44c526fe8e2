"""The files of each release open whole, and give what that release exported from them."""

import csv
import io
import shlex
import shutil
from pathlib import Path

import pytest

from tests.releases.release import FOLDERS, assert_same_rows, parse_rows, stored_exports

EXPORTS = [
    pytest.param(folder, arguments, rows, id=f"{folder.name} {arguments}")
    for folder in FOLDERS
    for arguments, rows in stored_exports(folder).items()
]


def assert_extends(rows, released_rows):
    assert_same_rows(rows, released_rows)
    assert len(rows[0]) >= len(released_rows[0]), "a column has gone"


@pytest.mark.parametrize(("folder", "arguments", "rows"), EXPORTS, indirect=["folder"])
def test_an_export_has_the_same_rows_and_starts_with_the_same_columns(today, arguments, rows):
    todays_rows = today.rows(*shlex.split(arguments))
    if arguments.endswith("--view findings"):
        # New kinds of finding may be added.
        todays_rows = [row for row in todays_rows if row["kind"] in {released["kind"] for released in rows}]
    assert_extends(todays_rows, rows)


@pytest.mark.parametrize("name", ["exchanges.csv", "jobs.csv", "jobs.jsonl"])
def test_the_other_formats_for_programs_write_values_as_they_did(today, name):
    def parse(text):
        return list(csv.DictReader(io.StringIO(text)) if name.endswith("csv") else map(parse_rows, text.splitlines()))

    today.run("export", "recording.jsonl.gz", "--view", Path(name).stem, "-o", f"new-{name}")
    assert_extends(parse(Path(f"new-{name}").read_text()), parse(Path(name).read_text()))


def test_an_incident_opens_at_its_job_filter_and_moment(today):
    with today.dashboard("incident.jsonl.gz") as terminal:
        terminal.wait_for("job 42", "name:Pull", "15:10:15")


def test_the_config_and_the_theme_shape_the_dashboard(today):
    shutil.copy("config.toml", "config/jobtop")
    with today.dashboard("recording.jsonl.gz") as terminal:
        terminal.wait_for("train", "Resources")
        assert terminal.screen.buffer[0][0].bg == "2e3440"
        assert "QUEUE" not in terminal.text
        terminal.type("x")
        terminal.wait_for("Export jobs")


def test_the_release_reads_a_cut_for_one_job(today, released):
    today.run("record", "recording.jsonl.gz", "--from", "-1s", "--only-job", "42", "-o", "cut.jsonl.gz")
    for view in ("jobs", "processes"):
        assert_same_rows(released.rows("cut.jsonl.gz", "--view", view), today.rows("cut.jsonl.gz", "--view", view))
        assert released.rows("cut.jsonl.gz", "--view", view)
