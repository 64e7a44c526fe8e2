"""A plugin's faults are its own."""

import time
from pathlib import Path

import pytest

from jobtop.model.fleet import Fleet
from jobtop.plugin import PolledSource
from jobtop.session import Session
from jobtop.sources import polling
from jobtop.sources.base import SourceOptions
from jobtop.sources.poll_requests import PollRequests
from tests.events import DATA
from tests.servers import eventually, exported, jobtop, relay

HEADING = """
from datetime import UTC, datetime
from functools import reduce
from jobtop.plugin import PolledSource

class Source(PolledSource):
"""


def install(code):
    (folder := Path("site/odd-1.dist-info")).mkdir(parents=True)
    (folder / "METADATA").write_text("Metadata-Version: 2.1\nName: odd\nVersion: 1\n")
    (folder / "entry_points.txt").write_text("[jobtop.sources]\nodd = odd:Source\n")
    Path("site/odd.py").write_text(code)
    return {"PYTHONPATH": str(Path("site").resolve())}


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("import not_installed", "ModuleNotFoundError"),
        ("def (", "SyntaxError"),
        ("raise SystemExit(3)", "SystemExit"),
        ("", "AttributeError"),
        (HEADING + "    pass", "TypeError"),
        (HEADING + "    def poll(self): raise SystemExit(3)", "SystemExit"),
        (HEADING + "    def poll(self): import asyncio; raise asyncio.CancelledError", "CancelledError"),
        (HEADING + "    def poll(self): return None", "TypeError"),
    ],
)
def test_a_broken_plugin_is_the_only_source_that_is_down(code, cause):
    done = jobtop("export", "odd:x", DATA / "stream.jsonl", "--view", "jobs", "--log-file", "log", env=install(code))
    assert (done.returncode, "running" in done.stdout, "Traceback" in done.stderr) == (1, True, False), done.stderr
    assert f"a fault in this source's code ({cause})" in done.stderr
    assert "Traceback" in Path("log").read_text()


def test_values_that_json_cannot_hold_cost_only_their_own_events():
    odd = "[{'name': 'caf\\udce9'}, {'cpus': float('nan')}, {'cpus': 2**99}, {'name': object()},"
    odd += "{'ts': datetime.now(UTC)}, {'cpus': reduce(lambda inner, _: [inner], range(1000))}]"
    env = install(
        HEADING + f"    def poll(self): return [{{'type': 'job', 'id': n, **e}} for n, e in enumerate({odd})]"
    )
    with relay("odd:x", "--no-auth", env=env) as process:
        for address in ("odd:x", process.url):
            found = exported(address, "--view", "jobs", env=env)
            assert [(row["id"], row["name"]) for row in found] == [("0", "caf?"), ("4", None)]


async def test_a_plugin_that_raises_keeps_to_its_interval(monkeypatch):
    polls, waits = [], []

    class Refused(PolledSource):
        interval_s = 300

        def poll(self):
            polls.append(time.monotonic())
            raise ConnectionError

    async def wait(self, timeout_s, until_changed=PollRequests.until_changed):
        waits.append(timeout_s)
        await until_changed(self, timeout_s)

    monkeypatch.setattr(polling.PollRequests, "until_changed", wait)
    async with Session(Fleet(), [(None, Refused("odd", SourceOptions()))]).running():
        await eventually(lambda: waits)
    assert (len(polls), waits[0] > 290) == (1, True)
