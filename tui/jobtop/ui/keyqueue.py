"""Handles keys strictly one after another.

Textual sends a key to whatever has the focus when it arrives, and acts on it some turns later. Over a poor link keys
arrive in bursts, so the `4` of `/42` would reach a pane before `/` had opened the filter.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from textual import events
from textual.app import App

_PATIENCE_S = 1
"""A widget that a key removes never answers."""


class KeyQueue:
    def __init__(self, app: App[Any], deliver: Callable[[events.Event], Awaitable[None]]) -> None:
        self._app = app
        self._deliver = deliver
        self._keys: asyncio.Queue[events.Event] = asyncio.Queue()

    def put(self, key: events.Event) -> None:
        self._keys.put_nowait(key)

    async def drained(self) -> None:
        await self._keys.join()

    async def run(self) -> None:
        while True:
            await self._deliver(await self._keys.get())
            # One round for the key to bubble up to its binding, one for the message that the action posts, and
            # one for a new screen to take the focus.
            for _ in range(3):
                await self._settle()
            self._keys.task_done()

    async def _settle(self) -> None:
        for node in (self._app.focused or self._app.screen).ancestors_with_self:
            reached = asyncio.Event()
            if node.call_later(reached.set):
                with suppress(TimeoutError):
                    async with asyncio.timeout(_PATIENCE_S):
                        await reached.wait()
