"""When to poll: one request at a time, with jitter, backoff, and a floor that no refresh gets under."""

import random
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from itertools import count

from jobtop.model.events import Scope
from jobtop.model.framing import Batch, RawEvent
from jobtop.sources.base import SourceError
from jobtop.sources.parts import Batches, link_event
from jobtop.sources.requests import Requests

ACCEPTS = ("watch", "refresh")
LONGEST_BACKOFF_S = 120.0
BUSY_SHARE = 0.25
"""A server that is slow to answer is asked less often: one poll takes at most this share of the time."""


@dataclass
class Poll:
    scope: Sequence[Scope]
    """The parts that go stale when it fails."""
    read: Callable[[], Awaitable[list[RawEvent]]]
    """Returns events, usually `synced`, or raises `SourceError`."""
    interval_s: float
    is_of_watched: bool = False
    """Whether it reads the watched jobs, and so runs early when they change."""


class _Turn:
    def __init__(self, poll: Poll) -> None:
        self.poll = poll
        self.last_at = self.due_at = -float("inf")
        self._failures = 0

    def hurry(self, floor_s: float) -> None:
        self.due_at = min(self.due_at, self.last_at + floor_s)

    async def take(self) -> list[RawEvent]:
        began = time.monotonic()
        try:
            events = [link_event(self.poll.scope), *await self.poll.read()]
            self._failures = 0
        except SourceError as error:
            events = [link_event(self.poll.scope, error)]
            self._failures += 1
        self.last_at = time.monotonic()
        backoff_s = min(self.poll.interval_s * 2 ** min(self._failures - 1, 16), LONGEST_BACKOFF_S)
        delay_s = max(self.poll.interval_s, backoff_s, (self.last_at - began) / BUSY_SHARE)
        self.due_at = self.last_at + delay_s * random.uniform(1, 1.1)
        return events


async def polled(polls: Sequence[Poll], requests: Requests, floor_s: float) -> Batches:
    """Run the polls for ever, at first in the order given. A request repeats none within `floor_s` of its last run."""
    turns = [_Turn(poll) for poll in polls]
    jobs, refreshes = requests.jobs, requests.refreshes
    numbers = count(1)
    while True:
        for turn in turns:
            if requests.refreshes != refreshes or (turn.poll.is_of_watched and set(requests.jobs) - set(jobs)):
                turn.hurry(floor_s)
        jobs, refreshes = requests.jobs, requests.refreshes
        turn = min(turns, key=lambda turn: turn.due_at)
        if (wait_s := turn.due_at - time.monotonic()) > 0:
            await requests.until_changed(wait_s)
        else:
            yield Batch(await turn.take(), "poll", next(numbers))
