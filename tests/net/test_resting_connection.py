"""A websocket connection that rests between reads."""

import asyncio

import orjson
import pytest

from jobtop.net.resting_connection import RestingConnection
from jobtop.net.websocket import open_websocket
from tests.servers import eventually
from tests.terminal import PATIENCE_S


@pytest.mark.parametrize(("count", "size"), [(3, 1), (200, 10), (200, 5000)])
async def test_all_that_is_sent_after_a_rest_begins_arrives_in_order(server, count, size):
    events = [{"number": number, "text": "x" * size} for number in range(count)]
    async with open_websocket(server.url, create_connection=RestingConnection) as websocket:
        await eventually(lambda: server.clients)
        server.send()
        await websocket.recv()
        await asyncio.sleep(0.02)
        sending = asyncio.create_task(asyncio.to_thread(lambda: [server.send(event) for event in events]))
        async with asyncio.timeout(PATIENCE_S):
            assert [orjson.loads(await websocket.recv()) for _ in events] == [[event] for event in events]
        await sending
