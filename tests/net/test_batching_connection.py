"""A websocket connection that pauses between reads."""

import asyncio
from unittest.mock import Mock

import orjson
import pytest

from jobtop.net.batching_connection import BatchingConnection
from jobtop.net.websocket import open_websocket
from tests.servers import eventually
from tests.terminal import PATIENCE_S


@pytest.mark.parametrize(("count", "size"), [(3, 1), (200, 10), (200, 5000)])
async def test_all_that_is_sent_after_a_pause_begins_arrives_in_order(server, count, size):
    events = [{"number": number, "text": "x" * size} for number in range(count)]
    async with open_websocket(server.url, create_connection=BatchingConnection) as websocket:
        await eventually(lambda: server.clients)
        pause_reading = websocket.transport.pause_reading = Mock(wraps=websocket.transport.pause_reading)
        server.send()
        await websocket.recv()
        await eventually(lambda: pause_reading.called)
        sending = asyncio.create_task(asyncio.to_thread(lambda: [server.send(event) for event in events]))
        async with asyncio.timeout(PATIENCE_S):
            assert [orjson.loads(await websocket.recv()) for _ in events] == [[event] for event in events]
        await sending
