"""When to poll: one poll at a time, with jitter, backoff, and a floor that no refresh gets under.

The interval is the user's `--interval`, or else the source's own: 5 s for a plugin, say, or 60 s for Slurm's nodes.
A refresh, or a newly watched job, runs a poll early, but no sooner after the last than the source's floor of a second
or more. A failure marks the poll's scope stale, and the wait then doubles with each further one, up to 120 s.
"""

import random
import time
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from itertools import count
from math import inf

from jobtop.errors import SourceError, log_source_fault
from jobtop.protocol.events import Event, Scope, replace
from jobtop.protocol.framing import BATCH_EVENTS, Batch, to_raw
from jobtop.sources.base import Batches
from jobtop.sources.poll_requests import PollRequests
from jobtop.sources.sync_events import link_status
from jobtop.timing.backoff import Backoff
from jobtop.timing.pacing import Pacer
from jobtop.timing.throttle import Throttle

WATCH_AND_REFRESH = ("watch", "refresh")
LONGEST_BACKOFF_S = 120.0
REST_PER_WORK = 4
"""A server that is slow to respond is asked less often: the wait after a poll is this many times its length."""


class Budget:
    """A rate limit: at most `limit` requests to a server in any `window_s`."""

    def __init__(self, limit: int, window_s: float) -> None:
        self.limit = limit
        self.window_s = window_s
        self._free_at = deque([-inf] * limit, maxlen=limit)

    @property
    def spare(self) -> int:
        """How many requests may be made now."""
        now = time.monotonic()
        return sum(free_at <= now for free_at in self._free_at)

    def ready_at(self, requests: int) -> float:
        """Return when this many requests may be made, on the monotonic clock."""
        return self._free_at[requests - 1]

    def evenly_spaced_after(self, last_at: float, requests: int) -> float:
        """Return when to run the next of a series of commands of this cost, so that no later one has a longer wait."""
        ready = [self.ready_at(total) for total in range(requests, self.limit + 1, requests)]
        turns = (last_at + (at - last_at) / place for place, at in enumerate(ready, 1) if at > last_at > -inf)
        return max(turns, default=-inf)

    def spend(self, requests: int) -> None:
        """Count requests. Call it once they are answered: until then the server may not have received them."""
        self._free_at.extend([time.monotonic() + self.window_s] * requests)


@dataclass
class Poll:
    """One thing that a source reads again and again."""

    scope: Sequence[Scope]
    """What goes stale when it fails."""
    read: Callable[[], Awaitable[Sequence[Event] | Batch]]
    """Returns events, usually a `full_sync`, or raises `SourceError`. Plain data from outside comes as a `Batch`."""
    interval_s: float
    """A source may change it while the poll runs, for the wait that follows."""
    reads_watched_jobs: bool = False
    """Whether it reads the watched jobs, and so runs early when they change."""
    floor_s: float | None = None
    """The shortest wait before it runs early; None for the floor that `run_polls` is given."""
    ready_at: Callable[[], float] = lambda: -inf
    """Returns the earliest time at which it may run, however due it is; see `Budget`."""
    budget: Budget | None = None
    """Polls that share one run in the order in which they became due, or the cheap ones would starve the others."""
    wanted_at: Callable[[], float] = lambda: inf
    """Returns when the source wants it to run, if that is before it is due."""
    is_punctual: bool = False
    """Whether its interval is a promise: it counts from start to start, has no jitter, and goes before other polls."""


class _ScheduledPoll:
    """A poll, and when it is next due on the monotonic clock."""

    def __init__(self, poll: Poll) -> None:
        self.poll = poll
        self.last_at = self._due_at = -inf
        self.took_s = 0.0
        self._backoff = Backoff(poll.interval_s, LONGEST_BACKOFF_S, jitter=(1, 1))
        self._throttle = Throttle(REST_PER_WORK, longest_s=LONGEST_BACKOFF_S)
        self._read_at: float | None = None
        """When it last succeeded, in epoch seconds."""

    @property
    def is_failing(self) -> bool:
        return self._backoff.failures > 0

    @property
    def due_at(self) -> float:
        return min(self._due_at, self.poll.wanted_at())

    @property
    def starts_at(self) -> float:
        return max(self.due_at, self.poll.ready_at())

    def run_early(self, floor_s: float, now: float) -> None:
        earliest = self.last_at + (floor_s if self.poll.floor_s is None else self.poll.floor_s)
        # Of the polls that a refresh makes due, a punctual one goes first.
        self._due_at = min(self._due_at, earliest if self.poll.is_punctual else max(earliest, now))

    async def run(self) -> Sequence[object]:
        began = time.monotonic()
        try:
            link_up = link_status(self.poll.scope)
            result = await self.poll.read()
            items = result.items if isinstance(result, Batch) else await to_plain_data(result)
            self._read_at, backoff_s = time.time(), 0.0
            events = [to_raw(replace(link_up, polled_at=self._read_at)), *items]
            self._backoff.reset()
        except Exception as raised:
            # Every failure is handled here, because a restart of the source would forget its interval and budget.
            error = raised if isinstance(raised, SourceError) else log_source_fault(raised)
            # The data is as old as the last success, not as the first failure.
            events = [to_raw(link_status(self.poll.scope, error, since=self._read_at))]
            backoff_s = self._backoff.next_delay_s()
        self.last_at = time.monotonic()
        self.took_s = self.last_at - began
        rest_s = max(backoff_s, self._throttle.rest_s(self.took_s))
        if self.poll.is_punctual and not self.is_failing:
            self._due_at = max(began + self.poll.interval_s, self.last_at + rest_s)
        else:
            self._due_at = self.last_at + max(self.poll.interval_s, rest_s) * random.uniform(1, 1.1)
        return events


async def to_plain_data(events: Sequence[Event]) -> list[object]:
    """Return events as plain data, converted in slices. In one step, 100,000 jobs would hold up keys for 0.3 s."""
    pacer = Pacer()
    items: list[object] = []
    for start in range(0, len(events), BATCH_EVENTS):
        items += Batch.of(events[start : start + BATCH_EVENTS]).items
        await pacer.maybe_yield()
    return items


def _next_to_run(schedule: Sequence[_ScheduledPoll], now: float) -> _ScheduledPoll:
    """Return the poll that can start first, unless it would still be running when a punctual one is due."""
    first_by_budget: dict[object, _ScheduledPoll] = {}
    for each in sorted(schedule, key=lambda each: each.due_at):
        first_by_budget.setdefault(each.poll.budget or each, each)
    first = min(first_by_budget.values(), key=lambda each: (max(each.starts_at, now), each.due_at))
    for each in schedule:
        # Half the interval at most, so that the longest poll still has its turn.
        ends_at = max(first.starts_at, now) + min(first.took_s, each.poll.interval_s / 2)
        if each.poll.is_punctual and first.starts_at < each.starts_at < ends_at:
            return each
    return first


async def run_polls(polls: Sequence[Poll], requests: PollRequests, floor_s: float) -> Batches:
    """Run the polls for ever, at first in the order given. A request repeats none within `floor_s` of its last run."""
    schedule = [_ScheduledPoll(poll) for poll in polls]
    watched_jobs, refresh_count = requests.watched_jobs, requests.refresh_count
    numbers = count(1)
    while True:
        is_refreshed = requests.refresh_count != refresh_count
        has_new_jobs = not set(requests.watched_jobs) <= set(watched_jobs)
        watched_jobs, refresh_count = requests.watched_jobs, requests.refresh_count
        now = time.monotonic()
        for scheduled in schedule:
            if is_refreshed or (has_new_jobs and scheduled.poll.reads_watched_jobs):
                scheduled.run_early(floor_s, now)
        first = _next_to_run(schedule, now)
        if first.starts_at > now:
            if (addition := await requests.next_addition()) is not None:
                yield addition
            else:
                await requests.until_changed(first.starts_at - now)
            continue
        was_failing = first.is_failing
        yield Batch(await first.run(), "poll", next(numbers))
        if was_failing and not first.is_failing:
            # The server is back, so the others need not wait for the end of their backoff.
            for other in schedule:
                if other.is_failing:
                    other.run_early(floor_s, time.monotonic())
