"""`jobtop record --from --to`, and the index that a long recording gets."""

from contextlib import closing
from pathlib import Path

import pytest

from jobtop.recording.rotation import RotatingFile
from tests.events import T0, as_lines, exchange, node
from tests.relay.test_past import evening
from tests.servers import exported, jobtop


@pytest.fixture(autouse=True)
def night():
    Path("night").write_bytes(as_lines(evening()))


def test_a_cut_opens_with_the_state_at_its_start_and_ends_at_its_end():
    assert jobtop("record", "night", "--from", "22:16", "--to", "-5m", "-o", "cut").returncode == 0
    assert [row["state"] for row in exported("cut", "--view", "jobs", "--at", "22:16")] == ["running", "running"]
    assert exported("cut", "--view", "jobs") == exported("night", "--view", "jobs", "--at", "-5m")
    assert "before the history starts" in jobtop("export", "cut", "--view", "jobs", "--at", "22:15").stderr


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (("night", "--from", "22:20", "--to", "22:15"), 2, "--to, 2023-11-14 22:15:00, is before --from"),
        (("night", "--to", T0 - 9), 1, "--to is before the history starts, at 2023-11-14 22:13:20"),
        (("night", "--from", T0 + 999), 1, "--from is after the last event"),
        (("night", "--only-job", "9"), 1, "there is no job 9 in that time"),
        (("night", "--from", "-1m", "--for", "1s"), 2, "cannot be used with --for"),
        (("demo", "--from", "-1m"), 1, "demo: it keeps no past"),
        (("night", "--from", "-1m", "-o", "night"), 2, "night is a source"),
    ],
)
def test_what_cannot_be_cut_is_refused_and_leaves_no_file(arguments, status, message):
    done = jobtop("record", "-o", "cut", *arguments)
    assert (done.returncode, message in done.stderr, list(Path().iterdir())) == (status, True, [Path("night")]), (
        done.stderr
    )


def test_a_cut_never_replaces_a_recording_that_is_being_written():
    with closing(RotatingFile(Path("live"), None, False, lambda: False)):
        done = jobtop("record", "night", "--from", "-1m", "-o", "live", "--force")
    assert (done.returncode, "another jobtop is recording to it" in done.stderr) == (1, True)


def test_rotation_in_the_middle_of_a_batch_loses_no_activity():
    Path("quiet").write_bytes(as_lines([node("a", "busy", 0), *map(exchange, range(6000))]))
    assert jobtop("record", "quiet", "-o", "run.jsonl", "--rotate", "100K", "--max-total", "1G").returncode == 0
    assert exported(*Path().glob("run*"), "--view", "activity")[-1]["covered_s"] == 5999


def test_a_long_recording_is_indexed_as_it_is_made_and_force_replaces_the_index_too():
    Path("long").write_bytes(as_lines(evening(exchanges=30_000)))
    assert jobtop("record", "long", "-o", "run.jsonl.gz", "--rotate", "60K", "--max-total", "1G").returncode == 0
    index = {path: path.read_bytes() for path in Path("run.jsonl.gz.idx").glob("0*")}
    assert [row["state"] for row in exported(*Path().glob("run*"), "--view", "nodes", "--at", T0 + 300)] == ["down"]
    assert index == {path: path.read_bytes() for path in Path("run.jsonl.gz.idx").glob("0*")} != {}
    assert jobtop("record", "night", "-o", "run.jsonl.gz", "--force").returncode == 0
    assert list(Path().glob("run*")) == [Path("run.jsonl.gz")]
