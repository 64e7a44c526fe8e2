"""For the commands that run with no screen until they are stopped."""

import asyncio
import signal
from typing import Any


def stop_on_signals(task: asyncio.Task[Any]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # Under nohup, a hang-up is meant to be outlived.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
