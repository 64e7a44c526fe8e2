"""The terminal driver: reads input from any terminal, and writes to one that may be slow or stalled."""

import asyncio
import errno
import os
import select
import signal
import sys
import threading
from collections.abc import Iterator
from time import monotonic
from typing import Any

from rich.console import COLOR_SYSTEMS
from textual import events
from textual._compositor import ChopsUpdate, LayoutUpdate
from textual.app import App
from textual.drivers._writer_thread import WriterThread
from textual.drivers.linux_driver import LinuxDriver
from textual.geometry import Size
from textual.message import Message
from textual.strip import Strip

from jobtop.timing.pacing import Pacer
from jobtop.ui.terminal.input_parser import InputParser
from jobtop.ui.terminal.painter import Painter

_ASK_CURSOR_POSITION = "\x1b[6n"
_MOUSE_CLICKS_ONLY = "\x1b[?1004l\x1b[?1003l\x1b[?1000h"
"""Turns off the reports of the focus and of every mouse movement, which would crowd a slow link for nothing."""
_MAX_UNANSWERED_CHARS = 24_000
"""About one full screen. Past this even a key's effect waits, and merges with what follows."""
_ANSWER_TIMEOUT_S = 5
_ANSWER_TIMEOUT_AT_EXIT_S = 1
_RETRY_S = 0.05
_READ_BYTES = 4096
_LONGEST_WAIT_S = 3600


class PacedDriver(LinuxDriver):
    """Textual's driver, changed to send only changed cells, and no faster than the terminal draws them.

    After each redraw it asks for the cursor's position, and the answer can only come once the redraw has arrived. So
    redraws never queue up in a slow link. For a terminal that never answers, all it can see is whether writes block.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._has_terminal = False
        self._has_size = False
        self._painter: Painter | None = None
        self._retry: asyncio.TimerHandle | None = None
        self._answered = threading.Event()
        self._answered.set()
        self._ever_answered = False
        self._asked_at = 0.0
        self._unanswered_chars = 0
        self._stop_reader, self._stop_writer = os.pipe()
        """Wakes the input thread to end it, so that it need not wake up to look."""

    @property
    def is_idle(self) -> bool:
        """Whether the terminal has received all that it was sent."""
        return not self._is_write_blocked() and not self._is_awaiting_answer()

    def show(self, update: LayoutUpdate | ChopsUpdate, size: Size) -> None:
        """Apply one of Textual's updates, and send the changed cells once the terminal can accept them."""
        if not self._has_terminal:
            return
        if self._painter is None or self._painter.size != size:
            self._painter = Painter(*size, COLOR_SYSTEMS[self._app.console.color_system or "standard"])
        strips = _layout_strips(update) if isinstance(update, LayoutUpdate) else _changed_strips(update)
        for x, y, strip in strips:
            self._painter.place(x, y, strip)
        if self._retry is None:
            self._send_changes()

    def repaint(self) -> None:
        """Send every cell again, as something else has written on the terminal."""
        self._painter = None
        self._app.refresh(layout=True)

    def handle_resize(self, size: Size) -> None:
        """Repaint if the terminal shrank and grew back between two redraws, as it has lost what did not fit."""
        if self._has_size and self._painter is not None and self._painter.size == size:
            self.repaint()
        self._has_size = True

    def run_input_thread(self) -> None:
        parser = InputParser(sys.stdin.encoding)
        try:
            while True:
                messages = []
                timeout_s = max(0, min(_LONGEST_WAIT_S, parser.deadline - monotonic()))
                readable, _, _ = select.select([self.fileno, self._stop_reader], [], [], timeout_s)
                if self._stop_reader in readable:
                    os.read(self._stop_reader, _READ_BYTES)
                    return
                if readable:
                    if not (data := _read(self.fileno)):
                        # It has hung up, so nothing must wait for its answer.
                        self._ever_answered = False
                        self._answered.set()
                        return
                    messages = parser.feed(data, monotonic())
                for message in messages + parser.expire(monotonic()):
                    self.process_message(message)
        except Exception as error:
            app: App[Any] = self._app
            app.call_later(app._handle_exception, error)

    def disable_input(self) -> None:
        if self._key_thread is not None and self._key_thread.is_alive():
            os.write(self._stop_writer, b"\0")
        super().disable_input()

    def process_message(self, message: Message) -> None:
        if isinstance(message, events.CursorPosition):
            self._ever_answered = True
            self._answered.set()
        else:
            Pacer.prioritize_input()
            super().process_message(message)

    def start_application_mode(self) -> None:
        is_resuming = self._writer_thread is not None
        # Textual calls this on any SIGCONT. Starting twice would mistake our own settings for the ones to restore.
        if not self._has_terminal:
            super().start_application_mode()  # type: ignore[no-untyped-call]
            self._has_terminal = self._key_thread is not None and self._key_thread.is_alive()
        writer: WriterThread | None = self._writer_thread
        if self._has_terminal and writer is not None:
            # A full queue would block the event loop, and with it ingest and pings.
            writer._queue.maxsize = 0
            self.write(_MOUSE_CLICKS_ONLY)
            # Textual's handler can interrupt itself, and then reports the older size last.
            self._loop.add_signal_handler(signal.SIGWINCH, self._send_size)
            if is_resuming:
                self._loop.call_soon_threadsafe(self.repaint)

    def stop_application_mode(self) -> None:
        self._has_terminal, self._painter = False, None
        # An answer that came after the exit would be typed into the user's shell.
        if self._is_awaiting_answer():
            self._answered.wait(_ANSWER_TIMEOUT_AT_EXIT_S)
        super().stop_application_mode()

    def _send_size(self) -> None:
        self.send_message(events.Resize.from_dimensions(self._get_terminal_size(), None))

    def _send_changes(self) -> None:
        self._retry = None
        if self._painter is None or not self._painter.has_changes:
            return
        is_awaiting_answer = self._is_awaiting_answer()
        if self._is_write_blocked() or (is_awaiting_answer and self._unanswered_chars > _MAX_UNANSWERED_CHARS):
            self._retry = self._loop.call_later(_RETRY_S, self._send_changes)
        elif changes := self._painter.flush():
            self._unanswered_chars = len(changes) + (self._unanswered_chars if is_awaiting_answer else 0)
            if self._answered.is_set() or monotonic() - self._asked_at > _ANSWER_TIMEOUT_S:
                self._answered.clear()
                self._asked_at = monotonic()
                changes += _ASK_CURSOR_POSITION
            self.write(changes)

    def _is_write_blocked(self) -> bool:
        writer: WriterThread | None = self._writer_thread
        return writer is not None and writer._queue.qsize() > 1

    def _is_awaiting_answer(self) -> bool:
        return self._ever_answered and not self._answered.is_set() and monotonic() - self._asked_at < _ANSWER_TIMEOUT_S


def _read(terminal: int) -> bytes:
    """Read what the terminal has sent, or return nothing if it has hung up."""
    try:
        return os.read(terminal, _READ_BYTES)
    except OSError as error:
        if error.errno != errno.EIO:
            raise
        return b""


def _layout_strips(update: LayoutUpdate) -> Iterator[tuple[int, int, Strip]]:
    """Yield each line of a full update, after its x and y."""
    for y, strips in enumerate(update.strips, update.region.y):
        yield update.region.x, y, Strip.join(strips)


def _changed_strips(update: ChopsUpdate) -> Iterator[tuple[int, int, Strip]]:
    """Yield each piece of the lines that a partial update touches, after its x and y."""
    for y in {y for y, _, _ in update.spans}:
        yield from ((x, y, strip) for x, strip in update.chops[y].items() if strip is not None)
