"""Runs the app in a real terminal, and restores the terminal's modes however it ends: by a key, signal or hang-up."""

import asyncio
import gc
import os
import select
import signal
import sys
import termios
import threading
from contextlib import suppress

from jobtop.ui.terminal.app import TerminalApp
from jobtop.ui.terminal.driver import PacedDriver

_START_UP_S = 3
_GC_THRESHOLDS = (3000, 10, 100)
_EXIT_TIMEOUT_S = 3
_SAFE_TO_KILL_TIMEOUT_S = 15


def run_in_terminal(app: TerminalApp) -> int:
    """Run the app, and return the exit status."""
    app.driver_class = PacedDriver
    # What is loaded by now lives for ever, so no collection need pause the screen to look at it.
    gc.freeze()
    gc.enable()
    # Keys are read, and output written, by threads that must otherwise wait 5 ms for each turn.
    sys.setswitchinterval(0.001)
    original_modes = termios.tcgetattr(sys.stdin)
    signal_status = 0

    def force_exit() -> None:
        """End the process without waiting for the terminal, but only after any recording is closed."""
        app.safe_to_kill.wait(_SAFE_TO_KILL_TIMEOUT_S)
        with suppress(termios.error):
            termios.tcsetattr(sys.stdin, termios.TCSANOW, original_modes)
        os._exit(signal_status)

    def exit_for_signal(number: int, loop: asyncio.AbstractEventLoop) -> None:
        """End the app as the signal asks. Any thread may call this."""
        nonlocal signal_status
        signal_status = signal_status or 128 + number
        # An orderly exit waits for the terminal to accept the last bytes, which a stalled one never does.
        timer = threading.Timer(_EXIT_TIMEOUT_S, force_exit)
        timer.daemon = True
        timer.start()
        with suppress(RuntimeError):  # The loop has closed, so the app has ended already.
            loop.call_soon_threadsafe(app.request_exit)

    def watch_for_hang_up(loop: asyncio.AbstractEventLoop) -> None:
        # SIGHUP may be ignored, or never sent.
        _has_hung_up(timeout_ms=None)
        exit_for_signal(signal.SIGHUP, loop)

    async def run() -> None:
        loop = asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                loop.add_signal_handler(number, exit_for_signal, number, loop)
        threading.Thread(target=watch_for_hang_up, args=[loop], name="hang-up", daemon=True).start()
        # Textual's drawing leaves cycles. After start-up, many short collections are better than a few long ones.
        loop.call_later(_START_UP_S, gc.set_threshold, *_GC_THRESHOLDS)
        await app.run_async()

    try:
        asyncio.run(run())
    finally:
        if _has_hung_up(timeout_ms=0):
            # Python's own exit would fail to flush the terminal, and report that as status 120.
            os._exit(signal_status or 128 + signal.SIGHUP)
    return 1 if app.has_crashed else signal_status


def _has_hung_up(timeout_ms: int | None) -> bool:
    """Whether the terminal is gone, after waiting this long for it to go; None waits for ever."""
    poller = select.poll()
    poller.register(sys.stdin, select.POLLHUP)
    return bool(poller.poll(timeout_ms))
