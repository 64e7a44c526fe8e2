"""What a recorder does to files: which it replaces, who may read them, and what it does when they change."""

import errno
import fcntl
import os
import shutil
import stat
import subprocess
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest

from jobtop.model.fleet import Fleet
from jobtop.net.relay_tokens import publish_token
from jobtop.recording import recorder as recorder_module
from jobtop.recording.permissions import has_private_source
from jobtop.recording.recorder import Recorder
from jobtop.recording.rotation import FileLost, RotatingFile, Rotation
from jobtop.session import Session
from jobtop.sources.base import SourceOptions
from jobtop.sources.files.recording_parts import find_parts, recording_id
from jobtop.sources.registry import open_source
from tests.events import DATA, as_lines, exchange, node
from tests.servers import closed_port, eventually, exported, jobtop, relay
from tests.terminal import JOBTOP, PATIENCE_S

STREAM = DATA / "stream.jsonl"
ROWS = 6000
ROTATED = ("--rotate", "100K", "--max-total", "1G")


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture
def events():
    Path("in").write_bytes(as_lines([node("a", "busy", 0), *(exchange(number) for number in range(ROWS))]))
    return "in"


def record(*arguments):
    done = jobtop("record", *arguments)
    assert done.returncode == 0, done.stderr
    return done


def contents(pattern="run*"):
    return {path.name: path.read_bytes() for path in sorted(Path().glob(pattern))}


def modes(pattern="run*"):
    return {stat.S_IMODE(path.stat().st_mode) for path in Path().glob(pattern)}


def holds(path, text):
    return Path(path).exists() and text in Path(path).read_bytes()


def opening(epoch, at):
    return as_lines([{"type": "source", "at": at, "protocol": 1}, {"type": "history", "at": at, "epoch": epoch}])


def rotating_file(rotation=None, may_overwrite=False):
    return RotatingFile(Path("run.jsonl"), rotation, may_overwrite, lambda: False)


@contextmanager
def recording(*arguments):
    with subprocess.Popen([JOBTOP, "record", *arguments], stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def test_force_replaces_only_the_recordings_own_parts(events):
    record(STREAM, "-o", "run.481516.jsonl")
    Path("run.000001.jsonl").write_text("notes")
    Path("run.000002.jsonl").mkdir()
    record(events, "-o", "run.jsonl", *ROTATED)
    Path("run.000002.jsonl").rmdir()
    shutil.copy("run.jsonl", "run.991231.jsonl")
    before = contents()
    assert (before["run.000001.jsonl"], "run.000003.jsonl" in before) == (b"notes", True)
    record(STREAM, "-o", "run.jsonl", "--force")
    after = contents()
    assert after.pop("run.jsonl") != before["run.jsonl"]
    assert after == {name: before[name] for name in ("run.000001.jsonl", "run.481516.jsonl", "run.991231.jsonl")}


def test_parts_are_known_without_their_last_file():
    for number in (7, 8):
        Path(f"run.{number:06}.jsonl").write_bytes(opening("old", number))
    Path("run.481516.jsonl").write_bytes(opening("other", 1))
    with pytest.raises(FileExistsError, match=r"run\.000007"):
        rotating_file()
    files = rotating_file(may_overwrite=True)
    files.write(b"new")
    files.close()
    assert list(contents()) == ["run.481516.jsonl", "run.jsonl"]


def test_max_total_spares_a_file_that_took_the_name_of_a_part():
    files = rotating_file(Rotation(100, 1000))
    for at in range(2):
        files.write(opening("own", at))
        files.rotate()
    Path("run.000001.jsonl").write_bytes(opening("other", 0))
    files.write(b"x" * 2000)
    files.close()
    assert (list(contents()), files.deleted_parts) == (["run.000001.jsonl", "run.jsonl"], 1)


@pytest.mark.parametrize("name", ["run.jsonl.gz", "run.123456.jsonl"])
def test_only_one_recordings_parts_are_read_as_one(events, name):
    other = "run.481516" + "".join(Path(name.replace(".123456", "")).suffixes)
    record(events, "-o", name, "--rotate", "4K" if name.endswith("gz") else "100K", "--max-total", "1G")
    record(STREAM, "-o", other)
    parts = [path for path in contents() if path != other]
    found = exported(*reversed(contents()), "--view", "exchanges")
    assert len(parts) > 1
    assert [row["seq"] for row in found if row["source"] == "in"] == list(range(1, ROWS + 1))
    assert len(found) == ROWS + len(exported(other, "--view", "exchanges"))


async def test_two_recordings_of_one_relay_are_not_parts_of_each_other():
    with relay(STREAM) as source:
        for name in ("run.481516.jsonl", "run.jsonl"):
            with recording(source.url, "-o", name):
                await eventually(partial(holds, name, b'"node"'))
    assert find_parts(Path("run.jsonl")) == []
    assert len({recording_id(content) for content in contents().values()} - {None}) == 2


def test_a_cut_part_is_named_and_an_empty_last_file_is_no_source_of_its_own(events):
    record(events, "-o", "run.jsonl", *ROTATED)
    first = Path("run.000001.jsonl")
    first.write_bytes(first.read_bytes()[:50_000])
    Path("run.jsonl").rename(f"run.{len(contents()):06}.jsonl")
    Path("run.jsonl").touch()
    done = jobtop("export", *contents(), "--view", "nodes")
    assert (done.returncode, done.stderr) == (
        0,
        "jobtop: in: rejected run.000001.jsonl, part 1: cut short; the next part goes on after a gap\n",
    )


def test_a_mistyped_or_silent_source_replaces_nothing(events, server):
    record(events, "-o", "run.jsonl", *ROTATED)
    before = contents()
    server.greeting, server.close_code = [[{"type": "source", "link": "down", "reason": "no such cluster"}]], 1000
    with closed_port() as port:
        cases = [
            (["tpyo"], 1, "no such file"),
            ([STREAM, "tpyo"], 1, "no such file"),
            ([f"ws://127.0.0.1:{port}", "--for", "0.2"], 1, "nothing recorded"),
            ([server.url], 1, "run.jsonl is left as it was"),
            (["run.000001.jsonl"], 2, "is a source"),
        ]
        for arguments, status, message in cases:
            done = jobtop("record", *arguments, "-o", "run.jsonl", "--force")
            assert (done.returncode, message in done.stderr, contents() == before) == (status, True, True), done.stderr
    with Path("run.jsonl").open() as itself:
        assert jobtop("record", "-", "-o", "run.jsonl", "--force", stdin=itself).returncode == 2
    assert contents() == before


async def test_a_second_recorder_is_refused_even_with_force(server):
    server.greeting = [[node("a", "busy", 0)]]
    with recording(server.url, "-o", "run.jsonl") as first:
        await eventually(lambda: holds("run.jsonl", b'"busy"'))
        second = jobtop("record", STREAM, "-o", "run.jsonl", "--force")
        assert (second.returncode, "another jobtop is recording to it" in second.stderr) == (1, True)
        first.terminate()
        assert first.wait(PATIENCE_S) == 0
    assert [row["id"] for row in exported("run.jsonl", "--view", "nodes")] == ["a"]


def test_each_new_part_is_locked_too():
    files = rotating_file(Rotation(100, 1000))
    files.write(opening("own", 0))
    files.rotate()
    with pytest.raises(BlockingIOError):
        rotating_file(may_overwrite=True)
    files.close()


def test_without_locks_it_records_and_notices_a_second_writer(monkeypatch):
    def no_locks(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", no_locks)
    first = rotating_file()
    first.write(b"first")
    second = rotating_file(may_overwrite=True)
    second.write(b"the second")
    second.close()
    with pytest.raises(FileLost, match="another program changed"):
        first.close()
    assert contents() == {"run.jsonl": b"the second"}


@pytest.mark.parametrize(("left", "message"), [({}, "deleted or moved"), ({"run.jsonl": b"other"}, "replaced")])
async def test_a_file_that_is_deleted_or_replaced_meanwhile_is_an_error(server, left, message):
    server.greeting = [[node("a", "busy", 0)]]
    with recording(server.url, "-o", "run.jsonl") as process:
        await eventually(lambda: holds("run.jsonl", b'"busy"'))
        if left:
            Path("other").write_bytes(b"other")
            Path("other").replace("run.jsonl")
        else:
            Path("run.jsonl").unlink()
        assert process.wait(PATIENCE_S) == 1
        assert process.stderr.read() == f"jobtop: recording stopped: run.jsonl: the file was {message}\n"
    assert contents() == left


async def test_a_file_waits_for_a_slow_disk(events, monkeypatch):
    monkeypatch.setattr(recorder_module, "MAX_BACKLOG_BATCHES", recorder_module.FILE_BACKLOG_BATCHES + 3)
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    session = Session(Fleet(), [(None, open_source(events, SourceOptions()))])
    recorder = Recorder(session, RotatingFile(Path("pipe"), None, False, lambda: False))
    [stream] = session.fleet.streams
    with os.fdopen(reader, "rb") as pipe, Path("out").open("wb") as out:
        async with recorder.running(), session.running():
            # Nothing reads the pipe yet, so the file must not get to its end.
            has_ended = await session.until(lambda: stream.has_ended, 1)
            os.set_blocking(reader, True)
            drain = subprocess.Popen(["cat"], stdin=pipe, stdout=out)
            await eventually(lambda: stream.has_ended)
        assert (has_ended, recorder.failure, drain.wait(PATIENCE_S)) == (False, None, 0)
    assert len(exported("out", "--view", "exchanges")) == ROWS


@pytest.mark.parametrize(("options", "mode"), [((), 0o600), (("--no-auth",), 0o644)])
async def test_a_relays_recording_is_private_if_it_asks_for_a_token(events, options, mode):
    Path("run.jsonl").write_text("earlier, and readable by all")
    with relay(events, *options, "--record", "run.jsonl", "--force", *ROTATED) as process:
        await eventually(Path("run.000001.jsonl").exists)
        process.terminate()
        assert process.wait(PATIENCE_S) == 0
    assert modes() == {mode}


def test_a_recording_is_private_if_its_source_is(server):
    server.greeting, server.close_code = [[node("a", "busy", 0)]], 1000
    record(server.url, "-o", "open")
    assert jobtop("record", server.url, "-o", "guarded", env={"JOBTOP_TOKEN": "sesame"}).returncode == 0
    record("guarded", "-o", "guarded-copy")
    assert (modes("open"), modes("guarded*")) == ({0o644}, {0o600})


@pytest.mark.parametrize(
    ("address", "is_private"),
    [
        ("ws://localhost:2", True),
        ("ws://localhost:3", False),
        ("dask+ws://localhost:3", False),
        ("proactive+http://ann@localhost:3", True),
        ("K8s:lab", True),
        ("local", False),
    ],
)
def test_which_sources_are_private(address, is_private):
    publish_token("sesame", "127.0.0.1:2")
    assert has_private_source(Session(Fleet(), [(None, open_source(address, SourceOptions()))])) == is_private


async def test_record_and_serve_say_that_their_source_is_cut_short():
    record(STREAM, "-o", "whole")
    Path("cut").write_bytes(Path("whole").read_bytes()[:-20])
    warning = "jobtop: cut is cut short, or is still being recorded; all that it holds is shown\n"
    assert record("cut", "-o", "copy").stderr.startswith(warning + "jobtop: recorded")
    with relay("cut") as process:
        assert process.stderr.readline() == warning
