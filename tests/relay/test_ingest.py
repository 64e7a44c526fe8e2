"""Producers and viewers on a real socket."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import orjson
import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosedError, InvalidStatus
from websockets.sync.client import connect as connect_blocking

from jobtop.model.fleet import Fleet
from jobtop.relay.ingest import EmptySource
from jobtop.relay.server import IngestOptions, ListenAddress, serve_relay
from jobtop.session import Session
from jobtop.sources.base import SourceOptions
from jobtop.sources.registry import open_source
from jobtop.views.health import source_problems
from tests.events import DATA, T0, event, exchange, job, node, process, rows, synced, values
from tests.servers import closed_port, eventually, exported, jobtop, relay


def session_of(*addresses):
    return Session(Fleet(), [(None, open_source(address, SourceOptions())) for address in addresses])


@asynccontextmanager
async def viewing(url):
    session = session_of(url)
    async with session.running():
        await eventually(lambda: session.fleet.clusters)
        yield session.fleet


@asynccontextmanager
async def serving(*addresses):
    """Yield the relay's address, and what a viewer sees that has been there from the start."""
    session = session_of(*addresses) if addresses else Session(Fleet(), [(None, EmptySource())])
    async with (
        serve_relay(session, ListenAddress("127.0.0.1", 0), None, ingest=IngestOptions(None)) as listening,
        session.running(),
        viewing(listening.url) as fleet,
    ):
        yield listening.url, fleet


def producer(url):
    return connect(f"{url}/ingest", proxy=None, open_timeout=60)


async def send(connection, *events):
    await connection.send(orjson.dumps(events))


def status_for(url, token):
    try:
        with connect_blocking(url, proxy=None, additional_headers={"Authorization": f"Bearer {token}"}):
            return 101
    except InvalidStatus as refusal:
        return refusal.response.status_code


async def test_pushed_events_join_the_first_source_and_outlive_its_syncs(server):
    running = job("2_3", state="running", aliases=["28"])
    server.greeting = [[event("source", 0, name="lab"), *synced(running, node("n", "busy"))]]
    async with serving(server.url, str(DATA / "stream.jsonl")) as (url, early), producer(url) as connection:
        await eventually(lambda: len(early.clusters) == 2)
        [other] = early.clusters.keys() - {"lab"}
        mine = [job("28", 200, state="failed", user="bo"), process("28", "a"), job("mine", source=other)]
        await send(connection, *synced(*mine), event("source", link="down"), job("x", source="nowhere"), {"type": 1})
        await eventually(lambda: rows(early, "jobs", "job:mine"))
        server.send(*synced(running, node("n", "free")))
        await eventually(lambda: values(early, "nodes", "state", "source:lab") == ["free"])
        async with viewing(url) as late:
            await eventually(lambda: rows(late, "jobs", "job:mine") and rows(late, "processes", "source:lab"))
            for fleet in (early, late):
                [row] = rows(fleet, "jobs", "source:lab")
                assert (row["id"], row["state"], row["user"]) == ("2_3", "running", "bo")
                assert values(fleet, "processes", "id", "job:2_3") == ["a"]
                assert values(fleet, "jobs", "source", "job:mine") == [other]
                assert fleet.clusters["lab"].clock.now < T0 + 200
                assert fleet.clusters["lab"].links["jobs"].state == "up"


async def test_a_producer_does_not_make_a_failed_source_look_well():
    with closed_port() as port:
        async with serving(f"ws://127.0.0.1:{port}") as (url, fleet), producer(url) as connection:
            await send(connection, process("1", "a"))
            await eventually(lambda: rows(fleet, "processes"))
            [problem] = source_problems(fleet, list(fleet.clusters.values()), "jobs")
            assert "connection refused" in problem.reason


async def test_what_a_vanished_producer_left_unfinished_is_lost_stale_and_unknown_until_it_returns():
    async with serving() as (url, fleet), producer(url) as stays:
        vanishes = await producer(url)
        for name, connection in (("a", stays), ("b", vanishes)):
            start = exchange(id="1", life="start", job=name)
            await send(connection, job(name, state="running"), process(name, "p"), start)
            await eventually(lambda: rows(fleet, "exchanges", f"job:{name}"))  # noqa: B023 (awaited at once)
        await send(vanishes, process("b", "q", run_ended=T0))
        await eventually(lambda: len(rows(fleet, "processes")) == 3)
        vanishes.transport.abort()
        await eventually(lambda: values(fleet, "jobs", "state") == ["running", "unknown"])
        assert values(fleet, "exchanges", "status") == ["open", "lost"]
        assert values(fleet, "processes", "stale") == [None, True, None]
        async with producer(url) as returns:
            await send(returns, job("b", state="running"), process("b", "p"))
            await eventually(lambda: values(fleet, "processes", "stale") == [None] * 3)
        await eventually(lambda: values(fleet, "processes", "stale") == [None, True, None])
        assert values(fleet, "jobs", "state") == ["running", "running"]


async def test_an_old_connection_that_times_out_leaves_its_successors_processes_live():
    async with serving() as (url, fleet), producer(url) as new:
        old = await producer(url)
        await send(old, process("1", "p", pid=1), process("1", "q"))
        await eventually(lambda: rows(fleet, "processes"))
        await send(new, process("1", "p", pid=2))
        await eventually(lambda: 2 in values(fleet, "processes", "pid"))
        old.transport.abort()
        await eventually(lambda: any(values(fleet, "processes", "stale")))
        assert values(fleet, "processes", "stale") == [None, True]


async def test_two_hundred_producers_at_once_lose_nothing_though_they_use_the_same_ids():
    async with serving() as (url, fleet), AsyncExitStack() as stack:
        connections = [await stack.enter_async_context(producer(url)) for _ in range(200)]
        for life in ("start", "end"):
            for rank, connection in enumerate(connections):
                await send(connection, *(exchange(id=n, life=life, process=rank, details=str(n)) for n in range(10)))
        for rank, connection in enumerate(connections):
            await send(connection, process("1", rank))
        await eventually(lambda: fleet.clusters["ingest"].jobs.processes.count == 200)
        seen = sorted((int(row.process), int(row.details), row.status) for row in fleet.log.rows)
        assert seen == [(rank, n, "ok") for rank in range(200) for n in range(10)]


async def test_a_large_frame_is_accepted_and_a_newer_protocol_is_refused_with_the_reason():
    async with serving() as (url, fleet), producer(url) as connection:
        await send(connection, *[exchange(details="x" * 1000)] * 2000, event("source", protocol=2))
        with pytest.raises(ConnectionClosedError, match="upgrade"):
            async with asyncio.timeout(30):
                await connection.recv()
        await eventually(lambda: len(fleet.log.rows) == 2000)


async def test_a_relay_of_a_relay_sends_producers_to_the_first():
    async with serving() as (first, _), serving(first) as (second, _):
        with pytest.raises(InvalidStatus) as refusal:
            await producer(second)
    assert b"first relay" in refusal.value.response.body


def test_with_a_token_for_producers_viewers_cannot_write_nor_producers_read():
    Path("token").write_text("\ufeffwrite\r\n")
    with relay("--ingest", "--ingest-token-file", "token", env={"JOBTOP_TOKEN": "read"}) as served:
        statuses = [status_for(served.url + path, token) for path in ("", "/ingest") for token in ("read", "write")]
    assert statuses == [101, 401, 401, 101]


def test_alone_it_is_live_and_empty_and_says_what_it_rejects():
    with relay("--ingest", env={"JOBTOP_TOKEN": "both"}) as served:
        assert exported(served.url, "--view", "jobs", env={"JOBTOP_TOKEN": "both"}) == []
        assert status_for(f"{served.url}/ingest", "wrong") == 401
        with connect_blocking(
            f"{served.url}/ingest", proxy=None, additional_headers={"Authorization": "Bearer both"}
        ) as to:
            to.send('{"type": "process", "id": "a"}')
        assert "frame 1 of a producer: process: missing required field job" in served.stderr.readline()


def test_without_the_flag_there_is_no_ingest():
    with relay(DATA / "stream.jsonl", "--no-auth") as served:
        assert status_for(f"{served.url}/ingest", "any") == 404
    assert "needs --ingest" in jobtop("serve", "--ingest-token-file", DATA / "stream.jsonl").stderr
