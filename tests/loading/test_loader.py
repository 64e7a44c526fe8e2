"""History from a plugin, here and through a relay, and error lines from any source's logs."""

import os
import time
from pathlib import Path

import pytest

from jobtop.loading import error_lines
from jobtop.loading.loader import JobLoader
from jobtop.model.fleet import Fleet
from jobtop.session import Session
from jobtop.sources.base import SourceOptions
from jobtop.sources.registry import open_source
from tests.events import job, synced, values
from tests.servers import eventually, exported, jobtop, relay, started
from tests.sources.test_plugins import install

PLUGIN = """
import time
from jobtop.plugin import JobHistory, PolledSource, SourceError, StreamingSource

class Source({base}, JobHistory):
    scope = ["jobs"]

    def poll(self):
        yield {{"type": "job", "id": "live", "state": "running"}}

    def stream(self):
        yield {{"type": "sync", "stage": "begin"}}
        yield from self.poll()
        yield {{"type": "sync", "stage": "end"}}
        time.sleep(900)

    def finished_jobs(self, since, user, ids):
        if "broken" in self.address:
            raise SourceError("the archive is offline")
        for id, age_s in (("recent", 3600), ("old", 9e6)):
            ended = time.time() - age_s
            if id in ids or (since and ended >= since):
                used = {{"cpu_s": 50}}
                yield dict(type="job", id=id, state="completed", started=ended - 100, ended=ended, cpus=2, used=used)
"""


@pytest.mark.parametrize("base", ["PolledSource", "StreamingSource"])
def test_a_plugin_offers_history_here_and_through_a_relay(base):
    env = install(PLUGIN.format(base=base))
    with relay("odd:x", env=env) as served:
        for source in ("odd:x", served.url):
            assert [row["id"] for row in exported(source, "--view", "jobs", env=env)] == ["live"]
            found = exported(source, "--view", "jobs", "--since", "2h", env=env)
            assert [(row["id"], row["cpu_efficiency_percent"]) for row in found] == [("live", None), ("recent", 25)]
            assert "CPU 25.0%" in jobtop("why", "old", source, env=env).stdout


def test_history_that_fails_fails_only_an_export_that_asked_for_it():
    env = install(PLUGIN.format(base="PolledSource"))
    done = jobtop("export", "odd:broken", "--view", "jobs", "--since", "2h", env=env)
    assert (done.returncode, done.stderr) == (1, "jobtop: odd:broken: no history: the archive is offline\n")
    assert "live" in done.stdout
    assert jobtop("why", "live", "odd:broken", env=env).returncode == 0
    assert "the archive is offline" in jobtop("why", "old", "odd:broken", env=env).stderr


async def test_a_recording_takes_since_too():
    env, path = install(PLUGIN.format(base="PolledSource")), Path("a.jsonl")
    with started("record", "odd:x", "--since", "2h", "-o", path, env=os.environ | env) as recorder:
        await eventually(lambda: path.exists() and b'"recent"' in path.read_bytes())
        recorder.terminate()
        assert recorder.wait() == 0
    assert [row["id"] for row in exported(path, "--view", "jobs")] == ["live", "recent"]


def test_a_source_with_no_history_says_so_and_is_sent_no_request(server):
    server.greeting = [synced(job("1", state="running"))]
    done = jobtop("export", server.url, "--view", "jobs", "--since", "1d")
    assert (done.returncode, "offers no history, so --since adds no jobs" in done.stderr) == (0, True)
    assert server.received == []


async def test_error_lines_are_read_of_the_watched_jobs_within_a_bound(server, monkeypatch):
    monkeypatch.setattr(error_lines, "MAX_LOGS", 2)

    def failed(job_id, parent, text):
        out, err = Path(f"{job_id}.out").resolve(), Path(f"{job_id}.err").resolve()
        out.write_text(text)
        err.write_text("a warning\n")
        return job(job_id, parent=parent, state="failed", ended=time.time(), log_files=[str(out), str(err)])

    far_back = "Error: early\n" + "fine\n" * 100
    tasks = [failed("1_0", "1", "Error: x\n"), failed("1_1", "1", far_back), failed("1_2", "1", "Error: y\n")]
    server.greeting = [synced(*tasks, failed("2", None, "Error: z\n"))]
    session = Session(Fleet(), [(None, open_source(server.url, SourceOptions()))])
    session.watch("test", ["1"])
    async with session.running():
        await eventually(lambda: values(session.fleet, "jobs", "id"))
        await JobLoader(session, None).load()
    [cluster] = session.fleet.clusters.values()
    assert [each.last_error for each in cluster.jobs.by_id.values()] == ["Error: x", "", None, None]
