"""Running in a terminal: what it can show, and leaving it in good order however the end comes."""

import asyncio
import gc
import os
import select
import signal
import sys
import termios
import threading

from textual.app import App

from jobtop.ui.driver import PacedDriver

_EXIT_PATIENCE_S = 3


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
    # What is loaded by now lives for ever, so no collection need pause the screen to look at it.
    gc.freeze()
    # Keys are read, and frames written, by threads that must otherwise wait 5 ms for each turn.
    sys.setswitchinterval(0.001)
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
