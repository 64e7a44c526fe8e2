"""Requests for logs through real relays: what is served, and how much is sent."""

import asyncio
import getpass
import os
import threading
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import json
from msgspec.structs import replace
from websockets.asyncio.client import connect

from jobtop.joblogs import handler, pages
from jobtop.joblogs.place import expand_rows
from jobtop.model.fleet import Fleet
from jobtop.protocol.framing import Batch
from jobtop.protocol.requests import MAX_LOG_ROWS, LogPage, ReadLog, RequestError
from jobtop.session import Session
from jobtop.sources.base import Source, SourceOptions
from jobtop.sources.registry import open_source
from jobtop.sources.request_handlers import handles
from tests.events import event, job, process
from tests.relays import relay_of
from tests.servers import eventually

OUT = ReadLog(job="1", log="out", rows=40)


class Scheduler(Source):
    def __init__(self):
        super().__init__("lab", SourceOptions())

    async def read(self):
        yield Batch(
            [
                job("1", log_files=["out"]),
                job("2", log_files=["other"]),
                process("1", "a", log_dir=".", log_files=["own"]),
                process("1", "moved", log_files=["own"]),
                job("silent", state="running"),
                job("mine", user=getpass.getuser(), log_files=["out"]),
                job("no account", user="no such user", log_files=["out"]),
                job("theirs", user="daemon", log_files=["private"]),
                process("theirs", "a", log_files=["private"]),
                job("by number", user=str(os.getuid() + 1), log_files=["private"]),
            ]
        )
        await asyncio.Future()


class SyncingScheduler(Scheduler):
    async def read(self):
        yield Batch([event("sync", stage="begin"), job("2")])
        await asyncio.Future()


class ContainerScheduler(Scheduler):
    @handles(ReadLog)
    async def read_log(self, request):
        return LogPage(rows=(f"container {request.log}",))


@pytest.fixture(autouse=True)
def _files(monkeypatch):
    monkeypatch.setattr(handler, "POLL_INTERVAL_S", 0.01)
    for name in ("out", "other", "own", "private"):
        Path(name).write_text(f"text of {name}\n")


@asynccontextmanager
async def asking(source=None, *, serves_logs=True):
    """Give a function that asks a relay, even one that does not offer logs."""
    async with relay_of(source or Scheduler(), serves_logs=serves_logs) as url:
        session = Session(Fleet(), [("lab", open_source(url, SourceOptions()))])
        async with session.running():
            await eventually(lambda: any(cluster.jobs.by_id for cluster in session.fleet.clusters.values()))
            session.fleet.clusters["lab"].accepts = ("read_log",)
            yield lambda request, **fields: session.ask("lab", replace(request, **fields))


async def test_only_the_files_that_the_model_names_for_that_job_or_process_are_served():
    async with asking() as ask:
        assert (await ask(OUT)).rows == ("text of out",)
        assert (await ask(OUT, process="a", log="./own")).rows == ("text of own",)
        for fields in ({"log": "private"}, {"log": "other"}, {"log": "./out"}, {"job": "9"}, {"process": "b"}):
            with pytest.raises(RequestError, match="does not list this log"):
                await ask(OUT, **fields)


@asynccontextmanager
async def chain(source, relays):
    """Give the address of the first of these relays, and a session that views the last."""
    async with AsyncExitStack() as stack:
        urls = [source]
        for options in relays:
            urls.append(await stack.enter_async_context(relay_of(urls[-1], **{"serves_logs": True, **options})))
        session = Session(Fleet(), [("lab", open_source(urls[-1], SourceOptions()))])
        await stack.enter_async_context(session.running())
        await eventually(lambda: any(cluster.jobs.by_id for cluster in session.fleet.clusters.values()))
        yield urls[1], session


CHAINS = {
    "one relay": [{}],
    "two relays": [{}, {}],
    "behind one that serves no logs": [{"serves_logs": False}, {}],
    "behind one that trusts it, as over ssh": [{"is_shared": False}, {}],
}


@pytest.mark.parametrize("relays", CHAINS.values(), ids=CHAINS)
async def test_a_relay_serves_no_path_from_a_producer_and_no_file_of_another_user(relays):
    Path("secrets").mkdir()
    Path("secrets/own").write_text("secret\n")
    pushed = [
        job("new", log_files=["private"]),
        job("silent", log_files=["private"]),
        job("1", log_files=["private"]),
        job("theirs", user=getpass.getuser()),
        process("1", "moved", log_dir="secrets"),
        process("1", "new", log_files=["private"]),
    ]
    async with chain(Scheduler(), relays) as (first, session), connect(f"{first}/ingest", proxy=None) as producer:
        await producer.send(json.encode(pushed))
        await eventually(lambda: session.fleet.clusters["lab"].jobs.processes.get("1", "new"))
        for job_id in ("1", "mine", "no account"):
            assert (await session.ask("lab", replace(OUT, job=job_id))).rows == ("text of out",)
        for fields, why in [
            ({"job": "new"}, "came by /ingest"),
            ({"job": "silent"}, "came by /ingest"),
            ({"job": "1"}, "does not list this log"),
            ({"process": "new"}, "came by /ingest"),
            ({"process": "moved", "log": "secrets/own"}, "came by /ingest"),
            ({"job": "theirs"}, "daemon does not"),
            ({"job": "theirs", "process": "a", "owner": getpass.getuser()}, "daemon does not"),
            ({"job": "by number"}, "the job's user owns it"),
        ]:
            with pytest.raises(RequestError, match=why):
                await session.ask("lab", replace(OUT, **{"log": "private", **fields}))


async def test_a_viewer_who_is_the_same_user_reads_whatever_is_listed():
    async with chain(Scheduler(), [{"is_shared": False}]) as (_, session):
        assert (await session.ask("lab", replace(OUT, job="theirs", log="private"))).rows == ("text of private",)


async def test_a_sources_own_logs_cross_a_chain_only_if_every_relay_serves_logs():
    async with chain(ContainerScheduler(), [{}, {}]) as (_, session):
        assert (await session.ask("lab", replace(OUT, job="mine"))).rows == ("container out",)
    async with chain(ContainerScheduler(), [{"serves_logs": False}, {}]) as (_, session):
        with pytest.raises(RequestError, match="start it with --logs"):
            await session.ask("lab", OUT)


async def test_a_job_that_a_sync_may_still_list_is_only_unavailable():
    async with asking(SyncingScheduler()) as ask:
        with pytest.raises(RequestError, match="not listed this log yet") as refusal:
            await ask(OUT)
        assert refusal.value.code == "unavailable"


@pytest.mark.parametrize("source", [Scheduler, ContainerScheduler])
async def test_an_ordinary_relay_refuses(source):
    async with asking(source(), serves_logs=False) as ask:
        with pytest.raises(RequestError, match="does not serve logs"):
            await ask(OUT)


async def test_a_sources_own_handler_takes_the_place_of_files():
    async with asking(ContainerScheduler()) as ask:
        assert (await ask(OUT)).rows == ("container out",)
        with pytest.raises(RequestError, match="does not list this log"):
            await ask(OUT, log="private")


async def test_the_names_of_a_sources_own_logs_are_no_files_for_a_relays_viewer():
    async with relay_of(ContainerScheduler()) as url:
        session = Session(Fleet(), [("lab", open_source(url, SourceOptions()))])
        async with session.running():
            await eventually(lambda: any(cluster.jobs.by_id for cluster in session.fleet.clusters.values()))
            with pytest.raises(RequestError, match="does not serve logs"):
                await session.ask("lab", OUT)


async def test_a_request_out_of_bounds_is_refused_and_a_position_that_makes_no_sense_follows_the_end():
    async with asking() as ask:
        for fields in ({"rows": MAX_LOG_ROWS + 1}, {"wait_s": 1000}, {"columns": -1}, {"direction": 2}):
            with pytest.raises(RequestError, match="not as expected"):
                await ask(OUT, **fields)
        real = json.decode((await ask(OUT)).position)
        for position in ("nonsense", "[]", json.encode([2**62, *real[1:]]).decode()):
            assert (await ask(OUT, position=position)).rows == ("text of out",)


async def test_a_request_waits_for_a_change_and_only_the_new_row_is_sent():
    Path("out").write_text("".join(f"row {number} {'x' * 500}\n" for number in range(100)))
    async with asking() as ask:
        first = await ask(OUT, columns=100)
        waiting = asyncio.create_task(ask(OUT, columns=100, position=first.position, wait_s=30))
        await ask(OUT)
        assert not waiting.done()
        with Path("out").open("a") as log:
            log.write("new\n")
        assert (await waiting).rows == (*range(1, 40), "new")
        assert {len(row) for row in first.rows} == {100}


async def test_the_largest_page_fits_its_reply():
    Path("out").write_bytes((b"\x01" * 5000 + b"\n") * MAX_LOG_ROWS)
    async with asking() as ask:
        assert len((await ask(OUT, rows=MAX_LOG_ROWS, columns=10**9)).rows) == MAX_LOG_ROWS


async def test_hung_reads_are_bounded_and_all_is_well_once_they_return(monkeypatch):
    is_back, entered, open_log = threading.Event(), threading.Event(), pages.open_job_log
    monkeypatch.setattr(pages, "open_job_log", lambda *args: (entered.set(), is_back.wait(), open_log(*args))[2])
    monkeypatch.setattr(handler, "MAX_READS", 1)
    async with asking() as ask:
        abandoned = asyncio.create_task(ask(OUT))
        await eventually(entered.is_set)
        abandoned.cancel()
        with pytest.raises(RequestError, match="still being read"):
            await ask(OUT, job="2", log="other")
        is_back.set()
        assert (await ask(OUT)).rows == ("text of out",)


_TEXT = st.text("ab\n\r", max_size=12).map(str.encode)
_STEP = st.tuples(
    st.sampled_from(["ab", "r+b", "wb"]), _TEXT, st.integers(-3, 3), st.sampled_from([None, "b"]), st.integers(1, 4)
)


@given(st.lists(_STEP, max_size=8))
def test_rows_that_are_given_by_number_are_those_that_the_file_holds_now(steps):
    Path("out").write_bytes(b"")
    position, rows = "", []
    for mode, text, move, search, columns in steps:
        with Path("out").open(mode) as log:
            log.write(text)
        request = replace(OUT, rows=3, columns=columns, position=position, move=move, search=search)
        page = pages.read_page(request)
        position, rows = page.position, expand_rows(page, rows)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(pages._Pager, "_rows_before", lambda self: [])
            assert tuple(rows) == pages.read_page(request).rows
