"""Paces the watching of a command until it ends."""

import os
import time
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from jobtop.model.framing import RawEvent
from jobtop.report.identity import identify
from jobtop.report.outlets import drop_notice
from jobtop.runner.child import Child, Ending
from jobtop.runner.inbox import Inbox
from jobtop.runner.sinks import Sink
from jobtop.runner.tree import Tree, all_pids
from jobtop.runner.watch import Watch

POLL_S = 0.05
"""How often the program's events are read, and so how exact the times are that are filled in."""
SAMPLE_S = 0.5
SAMPLING_SHARE = 0.004
"""Of one core. Where samples cost more, they come less often."""
_BURST_S = 0.02
"""CPU time that sampling may spend ahead of its share, so that marks that come close together each get a sample."""


class Outcome(NamedTuple):
    started: float
    ending: Ending
    peak_rss_bytes: int | None
    complaints: list[str]


class Monitor:
    def __init__(self, command: Sequence[str], job: str | None, sinks: Sequence[Sink], events_path: Path) -> None:
        """Start the command, or raise `CannotStart`."""
        self._inbox, earlier_pids = Inbox(events_path), all_pids()
        self._child = child = Child(command, os.environ | {"JOBTOP_EVENTS": str(events_path)})
        identity = identify(os.environ, child.pid, job)
        self._who = {"job": identity.job, "process": identity.process_id(child.pid), "node": identity.node}
        self._watch = Watch(identity, Tree(child.pid, earlier_pids), child.started)
        self._sinks = sinks
        self._began = self._sample_due = self._affordable_at = time.monotonic()
        self._now = child.started
        self._is_unsettled = False
        self._drops_told = 0

    def run(self, name: str) -> Outcome:
        ending, complaints = None, []
        try:
            for sink in self._sinks:
                sink.start(self._who)
            self._send(self._watch.opening(name))
            while (ending := self._child.wait(POLL_S if self._inbox.is_drained else 0)) is None:
                self._send(self._step())
            self._finish(ending)
        except Exception as error:
            # Such as a job that has used up its memory or its threads. The command matters more than its report.
            complaints.append(f"stopped watching the command: {error!r}")
        while ending is None:
            ending = self._child.wait(SAMPLE_S)
        complaints += [f"JOBTOP_EVENTS: rejected {rejection}" for rejection in self._watch.faults.rejections.values()]
        if self._inbox.dropped:
            complaints.append(f"JOBTOP_EVENTS: dropped {self._inbox.dropped:,} lines that came too fast")
        complaints += filter(None, (sink.close() for sink in self._sinks))
        peak_bytes = max(self._watch.peak_rss_bytes, ending.largest_rss_bytes or 0) or None
        return Outcome(self._child.started, ending, peak_bytes, complaints)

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

    def _finish(self, ending: Ending) -> None:
        now = ending.moment
        self._send(self._watch.sample(now))
        for batch in self._inbox.remainder():
            self._send(self._watch.take(batch, now))
        self._send(chain(self._watch.settle(now), self._watch.closing(ending)))

    def _send(self, events: Iterator[RawEvent]) -> None:
        if batch := list(events):
            for sink in self._sinks:
                sink.send(batch)
