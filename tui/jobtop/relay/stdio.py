"""A relay with one viewer, at the other end of standard input and output. `net.stdio` gives the handshake."""

import asyncio
import os
import threading
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial

from msgspec import json

from jobtop.net.stdio import GREETING, Open, Opened, Rejected, as_line
from jobtop.protocol.requests import MAX_REQUEST_BYTES, UNDECODABLE
from jobtop.relay.broadcast import Broadcast, ViewerQueue
from jobtop.relay.past import RelayPast
from jobtop.relay.viewers import receive_requests
from jobtop.session import Session
from jobtop.sources.poll_requests import MAX_WATCHED
from jobtop.sources.request_handlers import Abilities
from jobtop.timing.threads import run_in_daemon_thread

_HEARTBEAT_S = 1
_FILE_BACKLOG_BYTES = 2**20
"""How far ahead of the viewer a file may be read."""


class StdioViewer:
    """The viewer's connection. It takes over both streams, so that no source or plugin can use them by mistake."""

    def __init__(self) -> None:
        self._input = os.fdopen(os.dup(0), "rb")
        self._output = os.dup(1)
        with open(os.devnull, "rb") as nothing:  # noqa: PTH123
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        self._writing = threading.Lock()
        self._has_started = asyncio.Event()
        self._has_caught_up = asyncio.Event()
        self._rejections_sent: dict[tuple[int, str], int] = {}

    def greet(self) -> Open | None:
        """Return what the viewer asks for, or None if it is no viewer."""
        self._write(GREETING)
        while (line := self._read_line()).isspace():
            pass
        with suppress(*UNDECODABLE):
            return json.decode(line, type=Open)
        return None

    def refuse(self, reason: str) -> None:
        """Tell the viewer why what it asks for cannot be read."""
        self._write(json.encode(Opened(error=reason.encode(errors="replace").decode())))

    async def serve(self, session: Session) -> str | None:
        """Run the session until the viewer leaves or every source ends. Return why one failed, if it ended so."""
        sources = [reader.source for reader in session.readers]
        opened = Opened(
            is_live=any(source.is_live for source in sources), is_finite=all(source.is_finite for source in sources)
        )
        await self._send(json.encode(opened))
        past = Abilities(RelayPast(session))
        tasks = [
            asyncio.create_task(self._send_events(session)),
            asyncio.create_task(
                receive_requests(
                    session, past, self._frames(), self._send, expects_replies=True, max_watched=MAX_WATCHED
                )
            ),
        ]
        try:
            finished, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        try:
            finished.pop().result()
        except* ConnectionError:
            pass  # The viewer has left.
        links = (stream.link for stream in session.fleet.streams if stream.has_ended)
        return next((link.reason for link in links if link and link.state != "up"), None)

    async def _send_events(self, session: Session) -> None:
        """Run the session, and send its events until every source has ended."""
        await self._has_started.wait()
        broadcast = Broadcast(session)
        async with session.running():
            with session.on_tick(broadcast.send_ticks):
                is_over = False
                # A viewer that falls too far behind starts again from a snapshot, and so needs no new login.
                while not is_over:
                    with broadcast.add_viewer() as queue:
                        session.backpressure = partial(self._wait_for_viewer, queue)
                        is_over = await self._send_queue(session, broadcast, queue)

    async def _send_queue(self, session: Session, broadcast: Broadcast, queue: ViewerQueue) -> bool:
        """Send a queue's frames. Return True after the sources' last, or False if it has overrun."""
        for initial_frame in queue.initial_frames:
            await self._send(initial_frame)
        while not queue.overrun.is_set():
            if has_ended := all(stream.has_ended for stream in session.fleet.streams):
                broadcast.send_ticks()
                broadcast.flush()
            while (frame := queue.next_frame()) is not None:
                await self._send(frame)
            self._has_caught_up.set()
            await self._send_rejections(session)
            if has_ended and not queue.overrun.is_set():
                return True
            try:
                async with asyncio.timeout(_HEARTBEAT_S):
                    await queue.has_frames.wait()
            except TimeoutError:
                await self._send(b"")
        return False

    async def _wait_for_viewer(self, queue: ViewerQueue) -> None:
        if queue.backlog_bytes > _FILE_BACKLOG_BYTES:
            self._has_caught_up.clear()
            await self._has_caught_up.wait()

    async def _send_rejections(self, session: Session) -> None:
        for index, stream in enumerate(session.fleet.streams):
            for cause, location, example, times in list(stream.rejections.values()):
                if new := times - self._rejections_sent.get((index, cause), 0):
                    self._rejections_sent[index, cause] = times
                    unit, _, position = location.rpartition(" ")
                    text = f"{cause}, got {example}" if example else cause
                    rejected = Rejected(cause=text, unit=unit, position=int(position), times=new)
                    await self._send(json.encode(rejected))

    async def _frames(self) -> AsyncIterator[bytes]:
        while line := await run_in_daemon_thread(self._read_line):
            if not line.isspace():
                yield line
                self._has_started.set()

    async def _send(self, frame: bytes) -> None:
        await run_in_daemon_thread(partial(self._write, frame))

    def _read_line(self) -> bytes:
        with suppress(ConnectionError):
            return self._input.readline(MAX_REQUEST_BYTES + 1)
        return b""

    def _write(self, frame: bytes) -> None:
        unwritten = memoryview(as_line(frame))
        with self._writing:
            while unwritten:
                unwritten = unwritten[os.write(self._output, unwritten) :]
