"""The base of the application: ordered input, paced output, and crash reports that show no secret."""

import logging
import os
import threading
import traceback
from collections.abc import Sequence
from typing import Any

from rich.console import RenderableType
from rich.text import Text
from textual import events
from textual._compositor import ChopsUpdate, LayoutUpdate
from textual.app import App
from textual.filter import LineFilter
from textual.screen import Screen

from jobtop.ui.terminal.ascii import AsciiFilter
from jobtop.ui.terminal.driver import PacedDriver
from jobtop.ui.terminal.input_queue import InputQueue, UserInput


def is_terminal_idle(app: App[Any]) -> bool:
    """Whether the terminal has drawn all that it was sent. A timed redraw waits for this, so that none queue up."""
    return not isinstance(app._driver, PacedDriver) or app._driver.is_idle


class TerminalApp(App[None], inherit_bindings=False):
    """A Textual app that reads through the `InputQueue` and draws through the `PacedDriver`.

    It also runs with any other driver, such as the headless one of tests, and then draws as Textual does.
    """

    def __init__(self, *, has_colour: bool, is_ascii: bool) -> None:
        # Without native ANSI colours from the start, Textual turns NO_COLOR into shades of grey.
        super().__init__(ansi_color=None if has_colour else True)
        # Messages go to our own footer. Each screen would otherwise mount a widget for each of these.
        app: App[None] = self
        app._disable_tooltips = app._disable_notifications = True
        self.input_queue = InputQueue(self, super().on_event, self.report_dropped_input)
        self.has_crashed = False
        self.safe_to_kill = threading.Event()
        """Cleared while ending the process would lose data. A forced exit waits for it, in another thread."""
        self.safe_to_kill.set()
        self._ascii_filters = [AsciiFilter()] if is_ascii else []

    def on_mount(self) -> None:
        self.run_worker(self._handle_input_then_exit())

    async def _handle_input_then_exit(self) -> None:
        await self.input_queue.run()
        self.exit()

    def request_exit(self) -> None:
        """Exit once the current key is handled. After `exit`, a key that opens a widget would make Textual raise."""
        self.input_queue.close()

    async def action_quit(self) -> None:
        self.request_exit()

    async def on_event(self, event: events.Event) -> None:
        if not isinstance(event, UserInput) or event.is_forwarded:
            await super().on_event(event)
        elif isinstance(event, events.Key) and event.key == "ctrl+c":
            # It skips the queue, however much was typed before it.
            self.request_exit()
        else:
            self.queue_input(event)

    def queue_input(self, event: UserInput) -> None:
        """Queue input that has just arrived. Extend this to react before its turn comes."""
        self.input_queue.put(event)

    def report_dropped_input(self) -> None:
        """Show the user that the input queue overflowed. By default, do nothing."""

    def on_resize(self, event: events.Resize) -> None:
        if isinstance(self._driver, PacedDriver):
            self._driver.handle_resize(event.size)
        # Textual passes a resize on by a timer. A busy machine can make it skip that, and then ignore all later ones.
        self.call_later(self._check_resize)

    def action_repaint(self) -> None:
        if isinstance(self._driver, PacedDriver):
            self._driver.repaint()

    def send_notice(self, text: str) -> None:
        """Ring the bell, and ask the terminal for a desktop notice."""
        from jobtop.ui.terminal.desktop_notice import desktop_notice

        if self._driver is not None and not self.is_headless:
            self._driver.write(desktop_notice(text, os.environ))

    def _display(self, screen: Screen[Any], renderable: RenderableType | None) -> None:
        if not isinstance(self._driver, PacedDriver) or not isinstance(renderable, LayoutUpdate | ChopsUpdate):
            super()._display(screen, renderable)
        elif self._running and not self._closed and not self._batch_count:
            self._driver.show(renderable, screen.outer_size)

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *self._ascii_filters]

    @property
    def clipboard(self) -> str:
        """What Ctrl-V puts in a field. A copied row has tabs, which a field would send to the terminal as they are."""
        return " ".join(super().clipboard.split())

    def panic(self, *renderables: RenderableType) -> None:
        # Textual's return code is unreliable: a `q` that is still on its way sets it back to 0.
        self.has_crashed = True
        super().panic(*renderables)

    def _fatal_error(self) -> None:
        # Textual's own report prints local variables, and one of them may be a token.
        error = getattr(self._exception, "error", self._exception)
        logging.getLogger(__name__).error("crashed", exc_info=error)
        self.panic(Text("".join(traceback.format_exception(error))))
