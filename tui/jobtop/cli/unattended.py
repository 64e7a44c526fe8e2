"""For the commands that run with no screen until they are stopped."""

import asyncio
import signal
from typing import Any

from jobtop.cli.options import say
from jobtop.session import Session


def stop_on_signals(task: asyncio.Task[Any]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # Under nohup, a hang-up is meant to be outlived.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)


class News:
    """Says what happens to the sources, each thing once."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._reasons: dict[int, set[str]] = {}
        self._causes: set[tuple[int, str]] = set()

    def tell(self) -> None:
        for index, stream in enumerate(self._session.fleet.streams):
            links = [stream.link, *(link for cluster in stream.clusters.values() for link in cluster.links.values())]
            reasons = {link.reason or link.state for link in links if link and link.state != "up"}
            before, self._reasons[index] = self._reasons.get(index, set()), reasons
            for reason in sorted(reasons - before) or ["connected again"] * bool(before and not reasons):
                say(f"{stream.name}: {reason}")
            for cause, rejection in stream.rejections.items():
                if (index, cause) not in self._causes:
                    self._causes.add((index, cause))
                    say(f"{stream.name}: rejected {rejection}")
