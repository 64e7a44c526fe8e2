"""Paces the watching of a command until it ends."""

import os
import resource
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import NamedTuple

from jobtop.model.framing import RawEvent
from jobtop.report.identity import identify
from jobtop.report.inbox import Inbox
from jobtop.report.outlets import drop_notice
from jobtop.runner.child import Child, Ending
from jobtop.runner.sinks import Sink
from jobtop.runner.tree import Tree
from jobtop.runner.watch import Watch

POLL_S = 0.05
"""How often the program's events are read, and so how exact the times are that are filled in."""
SAMPLE_S = 0.5
SAMPLING_SHARE = 0.004
"""Of one core. Where samples cost more, they come less often."""
_BURST_S = 0.02
"""CPU time that sampling may spend ahead of its share, so that marks that come close together each get a sample."""
_CPU_LIMIT_SHARE = 0.75
"""A limit on CPU time binds jobtop too, and reaching it would end the command. Watching stops at this much of it."""


class Outcome(NamedTuple):
    started: float
    ending: Ending
    peak_rss_bytes: int | None
    complaints: list[str]


class Monitor:
    """Watches a command from a thread, so that nothing it waits for can hold up the command's signals."""

    def __init__(
        self, child: Child, job: str | None, sinks: Sequence[Sink], inbox: Inbox, earlier_pids: dict[int, int]
    ) -> None:
        """`earlier_pids` is `list_pids` from before the command started."""
        self._child, self._sinks, self._inbox = child, sinks, inbox
        identity = identify(os.environ, child.pid, job)
        self._who = {"job": identity.job, "process": identity.process_id(child.pid), "node": identity.node}
        self._watch = Watch(identity, Tree(child.pid, earlier_pids), child.started)
        self._began = self._sample_due = self._affordable_at = time.monotonic()
        self._now = child.started
        self._is_unsettled = False
        self._drops_told = 0
        self._has_ended = threading.Event()
        self._failure: Exception | None = None

    def run(self, name: str) -> Outcome:
        thread = threading.Thread(target=self._watch_until_ended, name="jobtop.monitor", daemon=True)
        with self._noting_failure():
            for sink in self._sinks:
                sink.start(self._who)
            self._send(self._watch.opening(name))
            thread.start()
        ending = self._child.wait()
        self._has_ended.set()
        if thread.is_alive():
            thread.join()
        ending = ending._replace(moment=max(ending.moment, self._now))
        if self._failure is None:
            with self._noting_failure():
                self._take_remainder(ending.moment)
        with self._noting_failure():
            self._send(chain(self._watch.settle(ending.moment), self._watch.closing(ending)))
        peak_bytes = max(self._watch.peak_rss_bytes, ending.largest_rss_bytes or 0) or None
        complaints = [*self._complaints(), *filter(None, (sink.close() for sink in self._sinks))]
        return Outcome(self._child.started, ending, peak_bytes, complaints)

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        """Such as a job that has used up its memory or its threads. The command matters more than its report."""
        try:
            yield
        except Exception as error:
            self._failure = self._failure or error

    def _complaints(self) -> Iterator[str]:
        if self._failure is not None:
            yield f"stopped watching the command: {self._failure!r}"
        for rejection in self._watch.faults.rejections.values():
            yield f"JOBTOP_EVENTS: rejected {rejection}"
        if self._inbox.dropped:
            yield f"JOBTOP_EVENTS: dropped {self._inbox.dropped:,} lines that came too fast"
        if self._watch.killed_while_batching:
            yield "a busy Python process ended abruptly, and its last spans may be missing"
        if self._inbox.is_deleted():
            yield "JOBTOP_EVENTS: the file was deleted, so any later events are lost"

    def _watch_until_ended(self) -> None:
        cpu_limit_s = resource.getrlimit(resource.RLIMIT_CPU)[0]
        with self._noting_failure():
            while not self._has_ended.wait(POLL_S if self._inbox.is_drained else 0):
                if cpu_limit_s != resource.RLIM_INFINITY and time.process_time() > _CPU_LIMIT_SHARE * cpu_limit_s:
                    raise TimeoutError("jobtop is near its limit on CPU time")
                self._send(self._step())

    def _step(self) -> Iterator[RawEvent]:
        batches, moment = [self._inbox.read()], time.monotonic()
        self._now = now = max(self._now, time.time())
        is_wanted = moment >= self._sample_due or self._watch.is_worth_a_sample(batches[0])
        if is_wanted and moment >= self._affordable_at - _BURST_S / SAMPLING_SHARE:
            yield from self._sample(moment, now)
            # A process that has just been found gone may have had last words.
            batches.append(self._inbox.read())
            self._is_unsettled = True
        for batch in batches:
            yield from self._watch.take(batch, now) if batch.items else ()
        if self._is_unsettled and self._inbox.is_drained:
            self._is_unsettled = False
            yield from self._watch.settle(now)
        if untold := self._inbox.dropped - self._drops_told:
            self._drops_told += untold
            yield drop_notice(untold) | self._who | {"ts": now}

    def _sample(self, moment: float, now: float) -> list[RawEvent]:
        cpu_before_s = time.thread_time()
        events = list(self._watch.sample(now))
        earned_after_s = (time.thread_time() - cpu_before_s) / SAMPLING_SHARE
        self._affordable_at = max(self._affordable_at, moment) + earned_after_s
        # Often at first, so that a short command is seen too.
        self._sample_due = moment + min(max(SAMPLE_S, earned_after_s), moment - self._began)
        return events

    def _take_remainder(self, now: float) -> None:
        # Before the sample, to learn of every process; and after it, for the last words of those that it finds gone.
        for batch in self._inbox.whole_lines():
            self._send(self._watch.take(batch, now))
        self._send(self._watch.sample(now))
        for batch in self._inbox.remainder():
            self._send(self._watch.take(batch, now))

    def _send(self, events: Iterator[RawEvent]) -> None:
        if batch := list(events):
            for sink in self._sinks:
                sink.send(batch)
