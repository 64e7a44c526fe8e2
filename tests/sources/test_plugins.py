"""Plugins, through real entry points: polling, streaming, settings, and faults that cost only the plugin."""

import re
import socket
import threading
import time
from pathlib import Path

import pytest

from jobtop.errors import BadSetting
from jobtop.model.fleet import Fleet
from jobtop.plugin import PolledSource, SourceError, StreamingSource
from jobtop.session import Session
from jobtop.sources import polling
from jobtop.sources.base import SourceOptions
from jobtop.sources.plugin_bases import MAX_UNREAD_EVENTS
from jobtop.sources.poll_requests import PollRequests
from jobtop.sources.registry import open_source
from tests.events import DATA, values
from tests.servers import eventually, exported, jobtop, relay
from tests.terminal import PATIENCE_S

HEADING = """
from datetime import UTC, datetime
from functools import reduce
from jobtop.plugin import PolledSource

class Source(PolledSource):
"""
STREAMING = HEADING.replace("PolledSource", "StreamingSource")


def install(code, kind="odd"):
    (folder := Path("site/odd-1.dist-info")).mkdir(parents=True)
    (folder / "METADATA").write_text("Metadata-Version: 2.1\nName: odd\nVersion: 1\n")
    (folder / "entry_points.txt").write_text(f"[jobtop.sources]\n{kind} = odd:Source\n")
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
        (HEADING + "    def poll(self): return next(iter([]))", "StopIteration"),
        (STREAMING + "    pass", "TypeError"),
        (STREAMING + "    def stream(self): return next(iter([]))", "StopIteration"),
        (STREAMING + "    def stream(self): return None", "TypeError"),
        (STREAMING + "    def stream(self): yield 1 / 0", "ZeroDivisionError"),
        (STREAMING + "    def stream(self): raise SystemExit(3)", "SystemExit"),
    ],
)
def test_a_broken_plugin_is_the_only_source_that_is_down(code, cause):
    done = jobtop("export", "odd:x", DATA / "stream.jsonl", "--view", "jobs", "--log-file", "log", env=install(code))
    assert (done.returncode, "running" in done.stdout, "Traceback" in done.stderr) == (1, True, False), done.stderr
    assert f"a fault in this source's code ({cause})" in done.stderr
    assert "Traceback" in Path("log").read_text()


@pytest.mark.parametrize(("heading", "method"), [(HEADING, "poll"), (STREAMING, "stream")], ids=["poll", "stream"])
def test_values_that_json_cannot_hold_cost_only_their_own_events(heading, method):
    odd = "[{'name': 'caf\\udce9'}, {'cpus': float('nan')}, {'cpus': 2**99}, {'name': object()},"
    odd += "{'ts': datetime.now(UTC)}, {'cpus': reduce(lambda inner, _: [inner], range(1000))}]"
    events = f"[{{'type': 'job', 'id': n, **e}} for n, e in enumerate({odd})]"
    # A stream that ends would show as stale on the relay.
    ending = "\n        import threading; threading.Event().wait()" if method == "stream" else ""
    env = install(f"{heading}    def {method}(self):\n        yield from {events}{ending}")
    with relay("odd:x", "--no-auth", env=env) as process:
        for address in ("odd:x", process.url):
            found = exported(address, "--view", "jobs", env=env)
            assert [(row["id"], row["name"]) for row in found] == [("0", "caf?"), ("4", None)]


@pytest.mark.parametrize("name", ["settings", "poll_requests", "forward_request", "_handle_watch", "_handle_refresh"])
async def test_a_first_release_plugin_keeps_its_own_method_whatever_jobtop_has_added_since(name):
    calls = []

    def own_method(self, *arguments):
        calls.append(arguments)
        return [{"type": "job", "id": "1"}]

    plugin = type("Plugin", (PolledSource,), {name: own_method, "poll": lambda self: getattr(self, name)()})
    session = Session(Fleet(), [(None, plugin("odd", SourceOptions(interval_s=3600)))])
    async with session.running():
        await eventually(lambda: values(session.fleet, "jobs", "id") == ["1"])
        session.watch("test", ["1"])
        assert session.refresh()
        assert await session.abilities("odd") == set()
        await eventually(lambda: len(calls) == 2)
    assert calls == [(), ()]


async def test_a_poll_may_yield_one_dict_again_and_again():
    class Reusing(PolledSource):
        def poll(self):
            reused = {"type": "job"}
            for name in "abc":
                reused["id"] = name
                yield reused

    fleet = Fleet()
    async with Session(fleet, [(None, Reusing("odd", SourceOptions()))]).running():
        await eventually(lambda: "c" in values(fleet, "jobs", "id"))
    assert sorted(values(fleet, "jobs", "id")) == ["a", "b", "c"]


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


def test_the_manuals_streaming_source_reads_the_port_that_the_config_gives(config_folder):
    manual = (Path(__file__).parents[2] / "docs/contributing/new-source.md").read_text()
    [module] = re.findall(r"# beacon.py\n(.*?)```", manual, re.DOTALL)
    env = install(module + "Source = BeaconSource", kind="beacon")

    def send_states():
        with listener.accept()[0] as connection:
            connection.sendall(b"n1 busy\nn2 free\nn1 down\n")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        config = '[sources.rack]\naddress = "beacon:127.0.0.1"\nsettings = { %s }'
        (config_folder / "config.toml").write_text(config % f"port = {listener.getsockname()[1]}")
        threading.Thread(target=send_states, daemon=True).start()
        found = exported("rack", "--view", "nodes", env=env)
        assert sorted((row["id"], row["state"]) for row in found) == [("n1", "down"), ("n2", "free")]

        (config_folder / "config.toml").write_text(config % "port = 'hunter2'")
        done = jobtop("export", "rack", "--view", "nodes", env=env)
    assert (done.returncode, "hunter2" in done.stderr) == (2, False)
    assert "sources.rack.settings.port: expected a number" in done.stderr


def test_settings_are_checked_against_their_defaults():
    class Tuned(PolledSource):
        settings = {"depth": 1, "loud": False, "key": None}  # noqa: RUF012

        def poll(self):
            return []

    def settings_of(**given):
        return Tuned("odd", SourceOptions(settings=given)).settings

    assert settings_of(depth=2.5, key=["any"]) == {"depth": 2.5, "loud": False, "key": ["any"]}
    assert settings_of() == {"depth": 1, "loud": False, "key": None}
    for given, reason in (({"dpeth": 2}, "use depth, loud, key"), ({"depth": True}, "a number"), ({"loud": 1}, "true")):
        with pytest.raises(BadSetting, match=reason) as raised:
            settings_of(**given)
        assert [raised.value.name] == list(given)
    with pytest.raises(BadSetting, match="this source has none"):
        open_source("demo", SourceOptions(settings={"depth": 2}))


def test_a_broken_plugin_that_is_given_settings_is_only_down(monkeypatch):
    monkeypatch.syspath_prepend(install("import not_installed")["PYTHONPATH"])
    with pytest.raises(SourceError, match="ModuleNotFoundError"):
        open_source("odd:x", SourceOptions(settings={"depth": 2})).read()


async def test_a_streamed_event_shows_at_once_and_a_failed_stream_is_stale_until_it_is_read_again():
    may_fail, may_return = threading.Event(), threading.Event()

    class Flaky(StreamingSource):
        def stream(self):
            if not may_fail.is_set():
                yield {"type": "job", "id": "first"}
                may_fail.wait(PATIENCE_S)
            if not may_return.is_set():
                raise SourceError("the cable is out")
            yield {"type": "job", "id": "second"}
            finished.wait(PATIENCE_S)

    fleet, finished = Fleet(), threading.Event()
    async with Session(fleet, [(None, Flaky("odd", SourceOptions()))]).running():
        await eventually(lambda: values(fleet, "jobs", "id") == ["first"])
        may_fail.set()
        await eventually(lambda: fleet.clusters["odd"].links["jobs"].reason == "the cable is out")
        may_return.set()
        await eventually(lambda: sorted(values(fleet, "jobs", "id")) == ["first", "second"])
        assert fleet.clusters["odd"].links["jobs"].state == "up"
    finished.set()


async def test_a_stream_that_is_slow_to_fail_again_keeps_its_reason_meanwhile():
    attempts, finished = [], threading.Event()

    class Unreachable(StreamingSource):
        def stream(self):
            attempts.append(None)
            if len(attempts) > 1:
                finished.wait(PATIENCE_S)
            raise SourceError("no route to host")

    fleet, lines = Fleet(), []
    session = Session(fleet, [(None, Unreachable("odd", SourceOptions()))], log=lines.append)
    async with session.running():
        await eventually(lambda: len(attempts) == 2)
    finished.set()
    assert (fleet.streams[0].link.reason, lines) == ("no route to host", ["odd: no route to host"])


async def test_a_flood_waits_for_its_reader_loses_nothing_and_ends_with_it():
    class Flood(StreamingSource):
        count, is_closed = 0, False

        def stream(self):
            reused = {"type": "job", "nodes": [None]}
            try:
                while True:
                    self.count += 1
                    reused["id"] = reused["nodes"][0] = self.count
                    yield reused
            finally:
                self.is_closed = True

    source = Flood("odd", SourceOptions())
    batches, ids = source.read(), []
    while len(ids) < 3 * MAX_UNREAD_EVENTS:
        events = (await anext(batches)).items
        assert all(event["nodes"] == [event["id"]] for event in events)
        ids += [event["id"] for event in events]
    await eventually(lambda: source.count > len(ids) + MAX_UNREAD_EVENTS)
    await batches.aclose()
    await eventually(lambda: source.is_closed)
    assert (ids, source.count) == (list(range(1, len(ids) + 1)), len(ids) + MAX_UNREAD_EVENTS + 1)
