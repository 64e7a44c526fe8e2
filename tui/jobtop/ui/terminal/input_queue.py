"""Handles keys, pastes and mouse events strictly one after another.

Textual sends a key to whatever has the focus when it arrives, and acts on it some turns later. Over a poor link input
arrives in bursts, so the `4` of `/42` would reach a pane before `/` had opened the filter, and both halves of a double
click would close the same dialog.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

from textual import events
from textual.app import App
from textual.dom import DOMNode
from textual.errors import NoWidget
from textual.widget import Widget

from jobtop.ui.terminal.input_parser import TypedText
from jobtop.ui.terminal.keys import key_name
from jobtop.ui.terminal.screen import FullSizeScreen

UserInput = TypedText | events.Key | events.Paste | events.MouseEvent
_Queued = UserInput | events.Callback

MAX_BURST_EVENTS = 5000
"""More than this with no pause is an accident, such as a file pasted as keys. The rest is dropped."""
_HANDLER_TIMEOUT_S = 5


class InputQueue:
    """Passes input to `deliver` one event at a time, and waits for each to have its effect.

    `on_overflow` is called when the end of a burst is dropped.
    """

    def __init__(
        self, app: App[Any], deliver: Callable[[events.Event], Awaitable[None]], on_overflow: Callable[[], None]
    ) -> None:
        self._app = app
        self._deliver = deliver
        self._on_overflow = on_overflow
        self._waiting: deque[_Queued] = deque()
        self._has_input = asyncio.Event()
        self._is_drained = asyncio.Event()
        self._is_drained.set()
        self._is_closed = False

    def put(self, event: _Queued) -> None:
        """Add input, or a callback that changes the screen and so must not run in the middle of a key."""
        if not self._is_closed:
            self._waiting.append(event)
            self._has_input.set()
            self._is_drained.clear()

    def close(self) -> None:
        """Drop the input that waits, and all that comes later. `run` returns once the current event is handled."""
        self._is_closed = True
        self._waiting.clear()
        self._has_input.set()

    async def wait_until_drained(self) -> None:
        """Wait until all the input so far has been handled."""
        await self._is_drained.wait()

    async def run(self) -> None:
        """Handle input until the queue is closed."""
        while not self._is_closed:
            await self._has_input.wait()
            for _ in range(MAX_BURST_EVENTS):
                if not self._waiting:
                    break
                if event := self._next_event():
                    await self._handle(event)
            if self._waiting:
                self._waiting.clear()
                self._on_overflow()
            self._has_input.clear()
            self._is_drained.set()

    def _next_event(self) -> events.Event | None:
        """Remove and return the next event. Typed text goes to a field as one paste, and elsewhere key by key."""
        from textual.widgets import Input  # Not needed before the first key.

        field = self._app.focused
        if isinstance(field, Input) and not field.disabled and (text := self._pop_text()):
            # One edit for all of it, as each edit filters the panes again. What the field has no room for is dropped.
            room = field.max_length - len(field.value) + len(field.selected_text) if field.max_length else len(text)
            return events.Paste(text[: max(1, room)])
        event = self._waiting.popleft()
        if not isinstance(event, TypedText):
            return event
        if len(event.text) > 1:
            self._waiting.appendleft(TypedText(event.text[1:]))
        return events.Key(key_name(event.text[0]), event.text[0]) if event.text else None

    def _pop_text(self) -> str:
        """Remove and return the printable input at the head of the queue."""
        pieces = []
        while self._waiting and (text := _typed_text(self._waiting[0])):
            pieces.append(text)
            self._waiting.popleft()
        return "".join(pieces)

    async def _handle(self, event: events.Event) -> None:
        target: Widget | None = None
        if isinstance(event, events.MouseEvent):
            try:
                target, _ = self._app.get_widget_at(event.x, event.y)
            except NoWidget:
                return  # It is off the screen, and Textual would leave nothing with the focus.
        await self._deliver(event)
        if target is not None:
            await self._wait_for_handlers(target)
        # One round for a key to bubble up to its binding, one for the message that the action posts, and
        # one for a new screen to get the focus.
        for _ in range(3):
            await self._wait_for_handlers(self._app.focused or self._app.screen)
        if isinstance(self._app.screen, FullSizeScreen):
            await self._app.screen.wait_for_results()

    async def _wait_for_handlers(self, widget: Widget) -> None:
        """Wait until the widget, and then each of its ancestors, has handled all its messages."""
        for node in widget.ancestors_with_self:
            await _wait_for_messages(node)


async def _wait_for_messages(node: DOMNode) -> None:
    """Wait until one node has handled the messages that it has now."""
    reached: asyncio.Future[None] = asyncio.get_running_loop().create_future()
    if node.call_later(_mark_reached, reached):
        # A widget that is being removed never answers, but its task ends.
        outcomes = [reached] if node._task is None else [reached, node._task]
        await asyncio.wait(outcomes, timeout=_HANDLER_TIMEOUT_S, return_when=asyncio.FIRST_COMPLETED)


def _mark_reached(reached: asyncio.Future[None]) -> None:
    """Complete a future. Textual reads a callback's signature, which for the built-in method would run a parser."""
    reached.set_result(None)


def _typed_text(event: _Queued) -> str | None:
    if isinstance(event, TypedText):
        return event.text
    return event.character if isinstance(event, events.Key) and event.is_printable else None
