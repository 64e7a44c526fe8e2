"""Living in a terminal that may be slow, stall, or vanish."""

import asyncio
import gc
import os
import select
import signal
import sys
import termios
import threading
from time import monotonic
from typing import Any

from textual import events
from textual.app import App
from textual.drivers.linux_driver import LinuxDriver
from textual.message import Message

_ASK_CURSOR_POSITION = "\x1b[6n"
_LOST_REPLY_S = 5
_LAST_REPLY_S = 1
_EXIT_PATIENCE_S = 3


class PacedDriver(LinuxDriver):
    """Knows whether the terminal has drawn the last frame, so that frames never queue up in a slow link.

    It asks for the cursor's position after a frame, and the answer can only come once the frame has arrived.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._answered = threading.Event()
        self._answered.set()
        self._ever_answered = False
        self._asked_at = 0.0

    @property
    def is_ready(self) -> bool:
        if self._writer_thread is not None and not self._writer_thread._queue.empty():
            return False
        return not self._is_owed_answer() or monotonic() - self._asked_at > _LOST_REPLY_S

    def mark_frame(self) -> None:
        if self._answered.is_set() or monotonic() - self._asked_at > _LOST_REPLY_S:
            self._answered.clear()
            self._asked_at = monotonic()
            self.write(_ASK_CURSOR_POSITION)

    def process_message(self, message: Message) -> None:
        if isinstance(message, events.CursorPosition):
            self._ever_answered = True
            self._answered.set()
        else:
            super().process_message(message)

    def start_application_mode(self) -> None:
        super().start_application_mode()  # type: ignore[no-untyped-call]
        if self._writer_thread is not None:
            # A full queue would block the event loop, and with it ingest and pings. `is_ready` keeps it short.
            self._writer_thread._queue.maxsize = 0
        # Reports of every mouse movement are of no use here, and would crowd a slow link.
        self.write("\x1b[?1003l\x1b[?1000h")

    def stop_application_mode(self) -> None:
        # An answer that came after the exit would be typed into the user's shell.
        if self._is_owed_answer():
            self._answered.wait(_LAST_REPLY_S)
        super().stop_application_mode()

    def _is_owed_answer(self) -> bool:
        return self._ever_answered and not self._answered.is_set()


def needs_ascii() -> bool:
    environ = os.environ
    # Under LANG=C, Python sets LC_CTYPE to C.UTF-8 for itself, which says nothing about the terminal.
    ctype = environ.get("LC_CTYPE") if environ.get("LC_CTYPE") != "C.UTF-8" else None
    is_c_locale = (environ.get("LC_ALL") or ctype or environ.get("LANG")) in ("C", "POSIX")
    return is_c_locale or "utf" not in sys.stderr.encoding.lower() or environ.get("TERM") in ("linux", "vt100", "vt220")


def run_in_terminal(app: App[None]) -> int:
    """Run the app, and return the exit status."""
    app.driver_class = PacedDriver
    threading.Thread(target=_exit_on_hang_up, name="hang-up", daemon=True).start()
    # What is loaded by now lives for ever, and the model's records hold no cycles, so collections find little.
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
    settings = termios.tcgetattr(sys.stdin)

    def give_up(status: int) -> None:
        termios.tcsetattr(sys.stdin, termios.TCSANOW, settings)
        os._exit(status)

    def leave(status: int) -> None:
        # An orderly exit waits for the terminal to take the last bytes, which a stalled one never does.
        timer = threading.Timer(_EXIT_PATIENCE_S, give_up, [status])
        timer.daemon = True
        timer.start()
        app.exit(return_code=status)

    async def run() -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, leave, 128 + number)
        await app.run_async()

    asyncio.run(run())
    return app.return_code or 0


def _exit_on_hang_up() -> None:
    # SIGHUP may be ignored or never sent, and Textual's input thread would then spin on end-of-file.
    # There is no terminal left to restore, and an orderly exit would block on writing to it.
    poller = select.poll()
    poller.register(sys.stdin, select.POLLHUP)
    poller.poll()
    os._exit(128 + signal.SIGHUP)
