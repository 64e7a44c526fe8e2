"""Signal handling for the commands that run with no screen until they are stopped."""

import asyncio
import signal
from typing import Any


def stop_on_signals(task: asyncio.Task[Any]) -> None:
    """Cancel the task on SIGINT, SIGTERM or SIGHUP."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # Under nohup SIGHUP is ignored, and must stay so.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
