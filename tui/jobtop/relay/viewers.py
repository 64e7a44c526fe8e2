"""One viewer's connection to the relay: events go down it, and requests come up."""

import asyncio
from collections.abc import AsyncIterable
from contextlib import suppress
from functools import partial

from websockets.asyncio.server import ServerConnection
from websockets.exceptions import ConnectionClosed

from jobtop.net.request_matching import RequestServer, Send, offers_requests
from jobtop.protocol.requests import (
    CancelMessage,
    DescribePast,
    ReadPast,
    Refresh,
    RequestError,
    RequestMessage,
    Watch,
    decode_viewer_message,
    name_of,
    peek_type,
)
from jobtop.relay.broadcast import Broadcast, ViewerQueue
from jobtop.relay.source_problems import wait_for_first_events
from jobtop.session import Session
from jobtop.sources.request_handlers import Abilities
from jobtop.timing.pacing import Pacer

MAX_WATCHED_PER_VIEWER = 4
_PAST_REQUESTS = (name_of(DescribePast), name_of(ReadPast))
"""The requests that the relay answers itself."""


async def serve_viewer(session: Session, broadcast: Broadcast, past: Abilities, connection: ServerConnection) -> None:
    """Serve a websocket's viewer until it leaves, or falls too far behind."""
    send = partial(connection.send, text=True)
    expects_replies = connection.request is not None and offers_requests(connection.request.headers)
    await wait_for_first_events(session)
    with broadcast.add_viewer() as queue:
        tasks = [
            asyncio.create_task(_send_events(send, queue)),
            asyncio.create_task(receive_requests(session, past, connection, send, expects_replies=expects_replies)),
            asyncio.create_task(queue.overrun.wait()),
        ]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
        if queue.overrun.is_set():
            # A closing handshake would queue behind all that it has not read. It reconnects, and catches up.
            connection.transport.abort()


async def _send_events(send: Send, queue: ViewerQueue) -> None:
    pacer = Pacer()
    with suppress(ConnectionClosed):
        for initial_frame in queue.initial_frames:
            await send(initial_frame)
            await pacer.maybe_yield()
        while await queue.has_frames.wait():
            while (frame := queue.next_frame()) is not None:
                await send(frame)


async def receive_requests(
    session: Session,
    past: Abilities,
    frames: AsyncIterable[str | bytes],
    send: Send,
    *,
    expects_replies: bool,
    max_watched: int = MAX_WATCHED_PER_VIEWER,
) -> None:
    """Pass a viewer's requests on to the sources, which throttle them, until it leaves. Anything else is ignored."""
    pacer = Pacer()
    requests = RequestServer(partial(_answer, session, past), send)
    try:
        with suppress(ConnectionClosed):
            async for frame in frames:
                match decode_viewer_message(frame):
                    case Watch(jobs=jobs):
                        session.watch(frames, jobs[:max_watched])
                    case Refresh():
                        session.refresh()
                    case RequestMessage() | CancelMessage() as message if expects_replies:
                        await requests.receive(message)
                await pacer.maybe_yield()
    finally:
        session.watch(frames, ())
        requests.close()


async def _answer(session: Session, past: Abilities, message: RequestMessage) -> bytes:
    """Route a request by its `source`, which is a cluster's name, or is left out as in a lone source's events."""
    if peek_type(message.body) in _PAST_REQUESTS:
        return await past.answer(message)
    if message.source is not None:
        return await session.ask_encoded(message.source, message)
    streams = session.fleet.streams
    if len(streams) != 1 or None not in streams[0].clusters:
        raise RequestError("unavailable", "the request names none of the relay's sources")
    return await session.ask_encoded(streams[0].clusters[None].name, message)
