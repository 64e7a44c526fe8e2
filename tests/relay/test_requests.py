"""A source with a new ability, asked directly and through real relays on loopback."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import orjson
import pytest
from msgspec import Struct
from websockets.asyncio.client import connect

from jobtop.errors import SourceError
from jobtop.model.fleet import Fleet
from jobtop.net.request_matching import MAX_IN_FLIGHT_PER_CONNECTION, REQUESTS_HEADER
from jobtop.protocol.events import SCOPES, Job
from jobtop.protocol.framing import Batch
from jobtop.protocol.requests import MAX_REPLY_BYTES, MAX_REQUEST_BYTES, Request, RequestError
from jobtop.relay.server import ListenAddress, serve_relay
from jobtop.session import Session
from jobtop.sources.base import Source, SourceOptions
from jobtop.sources.registry import open_source
from jobtop.sources.request_handlers import MAX_IN_FLIGHT, handles
from jobtop.sources.sync_events import full_sync, opening_events
from tests.events import DATA, event, node
from tests.releases.release import FOLDERS, Release
from tests.servers import EventServer, eventually, relay
from tests.terminal import PATIENCE_S


class Quota(Struct):
    owner: str
    cluster: str | None
    text: str


class GetQuota(Request[Quota], tag="get_quota", frozen=True):
    timeout_s = 2 * PATIENCE_S
    max_reply_bytes = 1000

    text: str = ""
    repeat: int = 1
    behaviour: str = "reply"


class GetHugeQuota(GetQuota, tag="get_quota", frozen=True):
    max_reply_bytes = 2**40


class GetWeather(Request[str], tag="get_weather", frozen=True):
    pass


class QuotaSource(Source):
    """The ability is `GetQuota` and its handler. The rest lets a test hold a request in flight, or break it."""

    def __init__(self, name="lab", clusters=(None,)):
        super().__init__(name, SourceOptions())
        self.clusters = clusters
        self.waiting = self.cancelled = 0
        self.release = asyncio.Event()

    async def read(self):
        jobs = [Job(id="1", source=cluster) for cluster in self.clusters]
        yield Batch.of([*opening_events(self.address, accepts=["watch", "refresh"]), *full_sync(SCOPES, jobs)])
        await asyncio.Future()

    @handles(GetQuota)
    async def get_quota(self, request):
        match request.behaviour:
            case "wait":
                await self._wait()
            case "ignore cancellation":
                with suppress(asyncio.CancelledError):
                    await self._wait()
                await self.release.wait()
            case "refuse":
                raise SourceError("the quota server is down")
            case "bug":
                raise KeyError("secret")
            case "exit":
                raise SystemExit(1)
            case "cancel itself":
                raise asyncio.CancelledError
            case "unencodable":
                return object()
            case "wrong type":
                return 5
        return Quota(self.address, request.source, request.text * request.repeat)

    async def _wait(self):
        self.waiting += 1
        try:
            await self.release.wait()
        except asyncio.CancelledError:
            self.cancelled += 1
            raise


def reading(url, name=None):
    return Session(Fleet(), [(name, open_source(url, SourceOptions()))])


@asynccontextmanager
async def started(session):
    async with session.running():
        await eventually(lambda: all(stream.accepted for stream in session.fleet.streams))
        yield session


@asynccontextmanager
async def serving(session):
    async with serve_relay(session, ListenAddress("127.0.0.1", 0), None) as bound:
        yield bound.url


@asynccontextmanager
async def chain(relays, *sources):
    """Yield the session at the end of so many relays. With none, it is the one that reads the sources."""
    async with AsyncExitStack() as stack:
        session = await stack.enter_async_context(started(Session(Fleet(), [(None, each) for each in sources])))
        for _ in range(relays):
            url = await stack.enter_async_context(serving(session))
            session = await stack.enter_async_context(started(reading(url)))
        yield session


async def error_of(asking):
    with pytest.raises(RequestError) as raised:
        async with asyncio.timeout(PATIENCE_S):
            await asking
    return raised.value


@pytest.fixture
def source():
    return QuotaSource()


@pytest.fixture(params=[0, 1, 3], ids=lambda relays: f"{relays} relays")
def relays(request):
    return request.param


async def test_a_new_ability_is_listed_and_gives_a_typed_reply(source, relays):
    async with chain(relays, source) as viewer:
        assert await viewer.abilities("lab") == {"get_quota"}
        assert await viewer.ask("lab", GetQuota(text="café")) == Quota("lab", None, "café")
        assert (await error_of(viewer.ask("lab", GetWeather()))).code == "not_supported"


async def test_a_relay_forwards_a_request_whose_type_it_does_not_know(source):
    async with chain(0, source) as first, serving(first) as url:
        # Another process, which has never imported this module.
        with relay(url, "--no-auth") as process:
            async with started(reading(process.url)) as viewer:
                await eventually(lambda: "lab" in viewer.fleet.clusters)
                assert (await viewer.ask("lab", GetQuota(text="x"))).text == "x"


async def test_a_request_goes_to_the_cluster_that_it_names(relays):
    async with chain(relays, QuotaSource("a"), QuotaSource("b", clusters=[None, "annex"])) as viewer:
        await eventually(lambda: len(viewer.fleet.clusters) == 3)
        replies = [await viewer.ask(name, GetQuota()) for name in ("a", "b", "annex")]
        assert [(each.owner, each.cluster) for each in replies] == [("a", None), ("b", None), ("b", "annex")]
        assert (await error_of(viewer.ask("nowhere", GetQuota()))).code == "unavailable"


@pytest.mark.parametrize(("names", "asked"), [(["a"], "site"), (["b", "a"], "site/a")])
async def test_a_cluster_is_asked_by_the_name_that_the_viewer_gave_it(names, asked):
    async with (
        chain(0, *map(QuotaSource, names)) as first,
        serving(first) as url,
        started(reading(url, "site")) as viewer,
    ):
        assert (await viewer.ask(asked, GetQuota())).owner == "a"


async def test_replies_find_their_requests_in_any_order(source, relays):
    async with chain(relays, source) as viewer:
        slow = asyncio.create_task(viewer.ask("lab", GetQuota(text="slow", behaviour="wait")))
        await eventually(lambda: source.waiting)
        assert (await viewer.ask("lab", GetQuota(text="quick"))).text == "quick"
        source.release.set()
        assert (await slow).text == "slow"


async def test_cancellation_reaches_the_handler(source, relays):
    async with chain(relays, source) as viewer:
        asking = asyncio.create_task(viewer.ask("lab", GetQuota(behaviour="wait")))
        await eventually(lambda: source.waiting)
        asking.cancel()
        await eventually(lambda: source.cancelled)


@pytest.mark.parametrize("behaviour", ["wait", "ignore cancellation"])
async def test_a_timeout_fails_the_request_and_cancels_the_handler(source, relays, behaviour):
    async with chain(relays, source) as viewer:
        error = await error_of(viewer.ask("lab", GetQuota(behaviour=behaviour), timeout_s=0.3))
        assert (error.code, str(error)) == ("timeout", "no reply in 0.3 s")
        await eventually(lambda: source.cancelled == source.waiting)
        source.release.set()


@pytest.mark.parametrize(
    "too_large",
    [
        GetQuota(text="x", repeat=1000),
        GetHugeQuota(text="x", repeat=MAX_REPLY_BYTES),
        GetQuota(text="x" * MAX_REQUEST_BYTES, repeat=0),
    ],
    ids=["reply", "reply over the limit of all", "request"],
)
async def test_what_is_too_large_fails_alone(source, relays, too_large):
    async with chain(relays, source) as viewer:
        assert (await error_of(viewer.ask("lab", too_large))).code == "too_large"
        assert len((await viewer.ask("lab", GetHugeQuota(text="x", repeat=2**21))).text) == 2**21


async def test_a_request_that_only_its_envelope_makes_too_large_does_not_cost_the_connection(source):
    async with chain(1, source) as viewer:
        request = GetQuota(text="x" * (MAX_REQUEST_BYTES - 50), repeat=0)
        assert (await error_of(viewer.ask("lab", request))).code == "too_large"
        assert await viewer.ask("lab", GetQuota())


async def test_requests_in_flight_are_bounded(source, relays):
    limit = MAX_IN_FLIGHT_PER_CONNECTION if relays else MAX_IN_FLIGHT
    async with chain(relays, source) as viewer:
        held = [asyncio.create_task(viewer.ask("lab", GetQuota(behaviour="wait"))) for _ in range(limit)]
        await eventually(lambda: source.waiting == limit)
        assert (await error_of(viewer.ask("lab", GetQuota()))).code == "busy"
        source.release.set()
        await asyncio.gather(*held)
        assert await viewer.ask("lab", GetQuota())


async def test_a_fault_costs_only_its_request(source, relays):
    expected = {
        "refuse": ("failed", "the quota server is down"),
        "bug": ("failed", "a fault in this source's code (KeyError)"),
        "exit": ("failed", "a fault in this source's code (SystemExit)"),
        "unencodable": ("failed", "a fault in this source's code (TypeError)"),
        "cancel itself": ("unavailable", "stopped"),
        "wrong type": ("invalid", "the reply is not as expected"),
        7: ("invalid", "the request is not as expected"),
        "caf\udce9": ("invalid", "not valid Unicode"),
    }
    async with chain(relays, source) as viewer:
        bystander = asyncio.create_task(viewer.ask("lab", GetQuota(behaviour="wait")))
        for behaviour, (code, words) in expected.items():
            error = await error_of(viewer.ask("lab", GetQuota(behaviour=behaviour)))
            assert (error.code, words in str(error), "secret" in str(error)) == (code, True, False)
        source.release.set()
        assert await bystander
        assert viewer.fleet.clusters["lab"].links["jobs"].state == "up"


async def test_a_dropped_link_fails_what_is_in_flight_and_cancels_the_handler(source):
    async with chain(0, source) as first, serving(first) as url:
        with relay(url, "--no-auth") as middle:
            async with (
                started(reading(middle.url)) as last_relay,
                serving(last_relay) as last_url,
                started(reading(last_url)) as viewer,
            ):
                asking = asyncio.create_task(viewer.ask("lab", GetQuota(behaviour="wait")))
                await eventually(lambda: source.waiting)
                middle.kill()
                assert (await error_of(asking)).code == "unavailable"
                assert (await error_of(viewer.ask("lab", GetQuota()))).code == "unavailable"
                await eventually(lambda: source.cancelled)


async def test_a_session_that_stops_fails_what_is_in_flight(source):
    async with chain(0, source) as session:
        asking = asyncio.create_task(session.ask("lab", GetQuota(behaviour="wait")))
        await eventually(lambda: source.waiting)
    assert (await error_of(asking)).code == "unavailable"


async def test_a_file_supports_nothing():
    async with started(reading(str(DATA / "stream.jsonl"), "file")) as session:
        assert await session.abilities("file") == set()
        assert (await error_of(session.ask("file", GetQuota()))).code == "not_supported"


async def test_a_plain_server_is_sent_no_request_whatever_it_says_it_accepts(server):
    server.greeting = [[event("source", name="lab", accepts=["refresh", "request", "get_quota"]), node("a", "busy")]]
    async with started(reading(server.url)) as viewer:
        assert (await error_of(viewer.ask("lab", GetQuota()))).code == "not_supported"
        assert viewer.refresh()
        await server.wait_for_messages({"type": "refresh"})
    assert server.received == [{"type": "refresh"}]


@pytest.mark.parametrize("relays_after", [0, 1])
async def test_the_first_release_in_a_chain_means_not_supported_and_still_passes_watch_and_refresh(
    source, relays_after
):
    release = Release.unpack(FOLDERS[0], Path("release").resolve())
    async with chain(0, source) as first, serving(first) as url, AsyncExitStack() as stack:
        viewer = await stack.enter_async_context(started(reading(stack.enter_context(release.relay(url, "--no-auth")))))
        for _ in range(relays_after):
            url = await stack.enter_async_context(serving(viewer))
            viewer = await stack.enter_async_context(started(reading(url)))
        assert (await error_of(viewer.ask("lab", GetQuota()))).code == "not_supported"
        assert await viewer.abilities("lab") == set()
        viewer.watch("test", ["1"])
        await eventually(lambda: source.requests.watched_jobs == ("1",))
        assert viewer.refresh()
        await eventually(lambda: source.requests.refresh_count == 1)


def request_frame(request_id, body):
    return orjson.dumps({"type": "request", "id": request_id, "timeout_s": 60, "max_reply_bytes": 1000, "body": body})


async def frames_until(connection, is_last):
    frames = []
    async with asyncio.timeout(PATIENCE_S):
        while not frames or not is_last(frames[-1]):
            frames.append(orjson.loads(await connection.recv()))
    return frames


async def test_a_reply_reaches_neither_a_model_nor_another_viewer_nor_one_that_did_not_offer_requests(source):
    async with chain(1, source) as middle, serving(middle) as url, started(reading(url)) as viewer:
        accepted = []
        for session in (middle, viewer):
            session.add_event_listener(lambda cluster, event, seq: accepted.append(event))
        async with (
            connect(url, proxy=None) as older,
            connect(url, proxy=None, additional_headers=REQUESTS_HEADER) as other,
        ):
            await older.send(request_frame(1, {"type": "get_quota", "text": "private"}))
            assert await viewer.ask("lab", GetQuota(text="private"))
            middle.readers[0].stream.apply_batch(Batch([node("last", "free")]), middle.now())
            for connection in (older, other):
                frames = await frames_until(connection, lambda frame: "last" in str(frame))
                assert ("private" in str(frames), "reply" in str(frames)) == (False, False)
        assert "private" not in str(accepted)
        for stream in (*middle.fleet.streams, *viewer.fleet.streams):
            assert (stream.skipped, stream.rejections, stream.ignored) == (0, {}, {})


async def test_the_wire_form_and_what_a_relay_does_with_malformed_messages(source):
    async with (
        chain(1, source) as middle,
        serving(middle) as url,
        connect(url, proxy=None, additional_headers=REQUESTS_HEADER) as connection,
    ):

        async def reply_to(request_id, body):
            await connection.send(request_frame(request_id, body))
            return (await frames_until(connection, lambda frame: isinstance(frame, dict)))[-1]

        not_utf8 = request_frame(1, {"type": "get_quota", "text": "?"}).replace(b"?", b"\xff")
        too_deep = request_frame(2, "?").replace(b'"?"', b"[" * 30_000 + b"]" * 30_000)
        for malformed in (not_utf8, too_deep, "[", '{"type": "request"}', '{"type": "cancel", "id": 99}'):
            await connection.send(malformed)
        assert (await reply_to(3, []))["error"] == "invalid"
        # As a request it would replace what all other viewers watch.
        assert (await reply_to(4, {"type": "watch", "jobs": ["9"]}))["error"] == "not_supported"
        assert await reply_to(5, {"type": "get_quota", "text": "x", "later_field": 1}) == {
            "type": "reply",
            "id": 5,
            "body": {"owner": "lab", "cluster": None, "text": "x"},
        }


async def test_a_servers_stray_replies_are_dropped_and_an_unknown_error_is_a_failure():
    def offer_requests(connection, request, response):
        response.headers.update(REQUESTS_HEADER)

    with EventServer(process_response=offer_requests) as server:
        server.greeting = [node("a", "busy")]
        async with started(reading(server.url, "lab")) as viewer:
            asking = asyncio.create_task(viewer.ask("lab", GetQuota()))
            await eventually(lambda: server.received)
            [client], [request] = server.clients, server.received
            for reply in ({"id": 99}, {"id": "x"}, {"id": request["id"], "error": "novel", "reason": "why"}):
                client.send(orjson.dumps({"type": "reply", **reply}))
            error = await error_of(asking)
            assert (error.code, str(error), viewer.fleet.streams[0].skipped) == ("failed", "why", 0)
