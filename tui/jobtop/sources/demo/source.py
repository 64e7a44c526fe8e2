"""Serves the simulation on a loopback websocket, and reads it back like any other stream."""

import asyncio
import re
import secrets
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from functools import partial

from msgspec import json
from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed

from jobtop.errors import BadAddress
from jobtop.joblogs.fetched import FetchedLogs, LogText
from jobtop.net.token_check import require_token
from jobtop.protocol.framing import Batch, encode_frames
from jobtop.protocol.requests import LogPage, ReadLog, RequestError
from jobtop.sources.base import Source, SourceOptions
from jobtop.sources.demo.simulation import Simulation
from jobtop.sources.request_handlers import handles
from jobtop.sources.websocket import WebSocketSource

_DEFAULTS = {"nodes": 192, "rate": 4, "seed": 1}
_RANGES = {"nodes": range(16, 100_001), "rate": range(200_001), "seed": range(2**32)}


class DemoSource(Source):
    """A simulated cluster, whose size, rate of exchanges and seed the address may set."""

    def __init__(self, address: str, options: SourceOptions) -> None:
        super().__init__("demo", options)
        self._simulation: Simulation | None = None
        self._logs = FetchedLogs(self._fetch_log)
        self._settings = dict(_DEFAULTS)
        for setting in filter(None, address.lower().partition(":")[2].split(",")):
            name, _, value = setting.strip().partition("=")
            if name not in _RANGES:
                raise BadAddress(f"demo has no setting {name!r}; try demo:nodes=5000,rate=20000,seed=1")
            if not re.fullmatch("[0-9]{1,10}", value) or int(value) not in _RANGES[name]:
                raise BadAddress(f"demo's {name} is a whole number from {_RANGES[name][0]} to {_RANGES[name][-1]:,}")
            self._settings[name] = int(value)

    async def read(self) -> AsyncGenerator[Batch, None]:
        # Other users of a login node can reach its loopback too.
        token = secrets.token_urlsafe()
        check_token = partial(require_token, token)
        async with serve(
            self._stream_simulation, "127.0.0.1", 0, process_request=check_token, ping_interval=None
        ) as server:
            port = next(iter(server.sockets)).getsockname()[1]
            reader = WebSocketSource(f"ws://127.0.0.1:{port}", SourceOptions(token=token))
            async with aclosing(reader.read()) as batches:
                async for batch in batches:
                    yield batch

    @handles(ReadLog)
    async def read_log(self, request: ReadLog) -> LogPage:
        """Return a page of a simulated job's log."""
        return await self._logs.read_log(request)

    async def _fetch_log(self, request: ReadLog) -> LogText:
        text = self._simulation.log(request.job) if self._simulation else None
        if text is None:
            raise RequestError("failed", "This job has no log.")
        return LogText(text.encode())

    async def _stream_simulation(self, connection: ServerConnection) -> None:
        simulation = self._simulation = Simulation(time.time(), **self._settings)
        step_s = 0.05 if self._settings["rate"] > 100 else 0.5
        with suppress(ConnectionClosed):
            # One frame, so that the first screen has all of the history.
            await connection.send(json.encode(simulation.history()), text=True)
            while True:
                # Waiting on the connection, not the clock, ends this as soon as the reader leaves.
                with suppress(TimeoutError):
                    async with asyncio.timeout(step_s):
                        await connection.recv()
                for frame in encode_frames(simulation.advance(time.time())):
                    await connection.send(frame, text=True)
