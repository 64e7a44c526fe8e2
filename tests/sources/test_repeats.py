"""A server that replays its past to each connection."""

from jobtop.sources.mapping.program import MapProgram
from tests.sources.harness import running_source

AS_IT_IS = MapProgram("identity", ".")


def exchange(name, **fields):
    return {"type": "exchange", "name": name, **fields}


async def test_a_replay_counts_once_but_equal_events_on_one_connection_all_count(server):
    past = [exchange("a", ts=100), exchange("a", ts=100), exchange("timeless")]
    server.greeting = [{"type": "job", "id": "j", "ts": 99, "state": "running"}, *past]
    async with running_source(server.url, map=AS_IT_IS) as harness:
        await harness.wait_for_rows("exchanges", "name", ["a", "a", "timeless"])
        server.send({"type": "job", "id": "j", "ts": 101, "state": "completed"})
        await harness.wait_for_rows("jobs", "state", ["completed"])
        server.greeting = [*server.greeting, exchange("b", ts=102)]
        server.drop_clients()
        await harness.wait_for_rows("exchanges", "name", ["a", "a", "timeless", "timeless", "b"])
        assert harness.table("jobs", "state") == ["completed"]


async def test_a_repeated_record_stays_in_a_full_listing(server):
    node = {"type": "node", "id": "n", "ts": 100, "state": "free"}
    listing = [{"type": "sync", "stage": "begin"}, node, {"type": "sync", "stage": "end"}]
    server.greeting = listing
    async with running_source(server.url, map=AS_IT_IS) as harness:
        await harness.wait_for_rows("nodes", "id", ["n"])
        server.greeting = [*listing, exchange("after")]
        server.drop_clients()
        await harness.wait_for_rows("exchanges", "name", ["after"])
        assert harness.table("nodes", "id") == ["n"]
