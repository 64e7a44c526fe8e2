"""A viewer reaches into a relay's past, and `record --from` cuts from it, with the installed command."""

import asyncio
import gzip
import signal
from contextlib import asynccontextmanager
from pathlib import Path

import psutil
import pytest

from jobtop.history.history import FleetHistory
from jobtop.history.index import reading
from jobtop.loading.relay_past import RelayPasts
from jobtop.model.fleet import Fleet
from jobtop.protocol.requests import ReadPast, RequestError
from jobtop.recording import recorder
from jobtop.recording.rotation import RotatingFile
from jobtop.relay.past import RelayPast
from jobtop.session import Session
from jobtop.sources.base import SourceOptions
from jobtop.sources.files.rotated import open_recording
from jobtop.sources.registry import open_source
from jobtop.timing.steps import run_steps
from tests.events import T0, as_lines, event, exchange, job, node, rows, synced, values
from tests.recordings import write_parts
from tests.servers import eventually, exported, jobtop, relay


def evening(start_s=0, exchanges=1):
    """Ten minutes, in whose middle a node fails and takes a job with it."""
    return [
        event("source", start_s, name="lab"),
        *synced(node("n1", "busy"), job("42", name="train", state="running"), job("43", name="other", state="running")),
        *(exchange(start_s + 200 * number / exchanges, name="Ping", job="42") for number in range(exchanges)),
        node("n1", "down", start_s + 240),
        job("42", start_s + 240, state="failed"),
        node("n1", "free", start_s + 480),
        exchange(start_s + 600, name="Last"),
    ]


def recorded_so_far():
    """Return the part that is being written. For a moment of each rotation there is none."""
    try:
        return Path("site.jsonl").read_bytes()
    except FileNotFoundError:
        return b""


@asynccontextmanager
async def viewer_of(served, last_s):
    """Give a session once it has the event at `last_s`, and what it knows of the relay's past."""
    session = Session(Fleet(), [(None, open_source(served.url, SourceOptions()))])
    async with session.running():
        await eventually(lambda: any(each.clock.now >= T0 + last_s for each in session.fleet.clusters.values()))
        pasts = RelayPasts(session)
        assert await pasts.describe()
        yield session, pasts


async def state_at(pasts, at_s):
    fleet = run_steps((await pasts.around(T0 + at_s)).history.seek(T0 + at_s)).fleet
    return *values(fleet, "nodes", "state"), fleet.clusters["lab"].links["nodes"].reason


async def test_export_and_record_reach_the_history_through_a_chain(server):
    server.greeting = [evening()]
    with relay(server.url) as first:
        async with viewer_of(first, 600):
            pass
        with relay(first.url) as second:
            assert [row["state"] for row in exported(second.url, "--view", "nodes", "--at", T0 + 300)] == ["down"]
            done = jobtop("record", second.url, "--from", T0 + 100, "--to", T0 + 300, "--only-job", 42, "-o", "cut.gz")
            assert done.stderr == "jobtop: saved job 42 from 2023-11-14 22:15:00 to 2023-11-14 22:18:20 in cut.gz\n"
            early = jobtop("export", second.url, "--view", "nodes", "--at", T0 - 5)
            assert "before the history starts, at 2023-11-14 22:13:20" in early.stderr
    assert [(row["id"], row["state"]) for row in exported("cut.gz", "--view", "jobs")] == [("42", "failed")]
    assert (b"other" in gzip.decompress(Path("cut.gz").read_bytes()), Path("cut.gz").stat().st_mode & 0o77) == (
        False,
        0,
    )


async def test_a_relay_that_is_killed_goes_on_with_its_recording_and_serves_all_of_it(server):
    for start_s, last_signal in ((0, signal.SIGKILL), (3600, signal.SIGTERM)):
        server.greeting = [evening(start_s)]
        with relay(server.url, "--record", "site.jsonl", "--no-auth") as served:
            await eventually(lambda: b"Last" in recorded_so_far() and len(server.clients) == 1)
            async with viewer_of(served, start_s + 600):
                await eventually(lambda at=start_s + 600: b"%d" % (T0 + at) in recorded_so_far())
            served.send_signal(last_signal)
            served.wait()
    server.greeting = [evening(7200)]
    with relay(server.url, "--record", "site.jsonl", "--no-auth") as served:
        async with viewer_of(served, 7800) as (_, pasts):
            assert pasts.start == T0
            assert [await state_at(pasts, at_s) for at_s in (100, 300, 2000, 3700, 7500)] == [
                *(("busy", None), ("down", None), ("free", "not recorded"), ("busy", None), ("down", None))
            ]
            overview = asyncio.Future()
            following = asyncio.create_task(pasts.run(overview.set_result))
            cluster = (await overview).clusters["lab"]
            following.cancel()
    assert [count.time - T0 // 60 * 60 for count in cluster.changes.failures_by_minute()][:2] == [240, 3840]
    assert cluster.activity.total.unseen > 2900
    assert [row["source"] for row in exported(*Path().glob("site*"), "--view", "nodes")] == ["lab"]


async def test_a_backlog_does_not_hide_what_an_earlier_run_recorded(server):
    write_parts("site.jsonl", evening(), part_events=99)
    server.greeting = [
        [event("source", 0, name="lab"), node("n1", "busy"), exchange(290), exchange(590), exchange(890)]
    ]
    with relay(server.url, "--record", "site.jsonl", "--no-auth") as served:
        async with viewer_of(served, 890) as (_, pasts):
            assert await state_at(pasts, 300) == ("down", None)
            await eventually(lambda: b"%d" % (T0 + 890) in recorded_so_far())
            assert await state_at(pasts, 300) == ("down", None)


async def test_a_backlog_that_is_not_on_disk_yet_is_served_from_the_recording(server, monkeypatch):
    monkeypatch.setattr(recorder, "FLUSH_INTERVAL_S", 3600)
    write_parts("site.jsonl", evening(), part_events=99)
    server.greeting = [evening(3600)]
    session = Session(Fleet(), [(None, open_source(server.url, SourceOptions()))])
    history = FleetHistory(session.fleet)
    session.add_event_listener(history.append)
    past = RelayPast(session, history)
    files = RotatingFile(Path("site.jsonl"), None, False, lambda: False, may_continue=True)
    past.recorder = recorder.Recorder(session, files)
    async with past.recorder.running(), session.running():
        await eventually(lambda: history.end >= T0 + 4200)
        page = await past.read(ReadPast(start=T0 + 3900, end=T0 + 3900))
        past.close()
    Path("span.gz").write_bytes(page.data)
    assert [row["state"] for row in exported("span.gz", "--view", "nodes")] == ["down"]


def test_a_rotation_just_after_the_files_are_listed_hides_none_of_the_past():
    write_parts("site.jsonl", evening(), part_events=99)

    def list_and_then_rotate(path):
        monkeypatch.undo()
        source = open_recording(path)
        write_parts(path, evening(3600), part_events=99, may_continue=True)
        return source

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(reading, "open_recording", list_and_then_rotate)
        assert reading.read_recording(Path("site.jsonl")).start == T0


def test_parts_after_a_restart_keep_the_activity_and_changes_from_before_it():
    write_parts("site.jsonl", evening(), part_events=7)
    parts = write_parts("site.jsonl", evening(3600), part_events=7, may_continue=True)
    changes = exported(*parts, "--view", "changes", "--filter", "node:n1 new_state:down")
    assert [row["time"] - T0 for row in changes] == [240, 3840]
    assert exported(*parts, "--view", "activity")[-1]["covered_s"] == 1200


def test_what_only_the_run_before_knew_is_not_shown_as_present():
    write_parts("site.jsonl", [*evening(), job("44", state="running"), exchange(600, id="x", life="start")], 99)
    parts = write_parts("site.jsonl", [event("source", 900, name="lab"), job("45")], 99, may_continue=True)
    assert jobtop("record", *parts, "--from", T0, "-o", "cut").returncode == 0
    for files in (parts, ["cut"]):
        assert [row["id"] for row in exported(*files, "--view", "jobs")] == ["45"]
        assert exported(*files, "--view", "exchanges")[-1]["status"] == "lost"


def test_a_relay_replaces_no_file_that_is_not_a_recording():
    Path("notes").write_text("mine")
    done = jobtop("serve", "demo", "--listen", "127.0.0.1:0", "--record", "notes")
    assert (done.returncode, "notes exists" in done.stderr, Path("notes").read_text()) == (1, True, "mine")


async def test_a_seek_fetches_only_a_little_and_a_cut_has_everything():
    Path("night").write_bytes(as_lines(evening(exchanges=30_000)))
    with relay("night") as served:
        async with viewer_of(served, 600) as (session, pasts):
            near = await pasts.around(T0 + 150)
            assert T0 + 100 < near.start < T0 + 130
            assert T0 + 170 < near.end < T0 + 200
            assert len(near.history.live.log.rows) < 15_000
            assert len(rows((await pasts.between(T0 + 300, T0 + 300)).live, "exchanges")) == 30_000
            with pytest.raises(RequestError, match="no job 9 in that time"):
                await pasts.between(T0, T0 + 1, job="9")
            with pytest.raises(RequestError, match="given up that transfer"):
                await session.ask("lab", ReadPast(cursor="unknown"))
            with pytest.raises(RequestError, match="no reply"):
                await session.ask("lab", ReadPast(end=T0 + 600), timeout_s=0.01)
            await eventually(lambda: not psutil.Process(served.pid).children())
    assert Path("night.idx").is_dir()
