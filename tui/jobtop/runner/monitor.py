"""Paces the watching of a command until it ends."""

import os
import resource
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import NamedTuple

from jobtop.protocol.framing import RawEvent
from jobtop.report.identity import identify
from jobtop.report.inbox import Inbox
from jobtop.report.sink import Sink
from jobtop.report.sinks import drop_notice
from jobtop.runner.child import Child, CommandExit
from jobtop.runner.collector import EventCollector
from jobtop.runner.tree import ProcessTree

POLL_S = 0.05
"""How often the program's events are read, and so how exact the times are that are filled in."""
SAMPLE_S = 0.5
SAMPLING_SHARE = 0.004
"""Of one core. Where samples cost more, they come less often."""
_BURST_S = 0.02
"""CPU time that sampling may spend ahead of its share, so that marks that come close together each get a sample."""
_CPU_LIMIT_SHARE = 0.75
"""A limit on CPU time binds jobtop too, and reaching it would end the command. Watching stops at this much of it."""


class RunResult(NamedTuple):
    started: float
    exit: CommandExit
    peak_rss_bytes: int | None
    warnings: list[str]


class CommandMonitor:
    """Watches a command from a thread, so that nothing it waits for can hold up the command's signals."""

    def __init__(
        self, child: Child, job: str | None, sinks: Sequence[Sink], inbox: Inbox, earlier_pids: dict[int, int]
    ) -> None:
        """`earlier_pids` is `list_pids` from before the command started."""
        self._child, self._sinks, self._inbox = child, sinks, inbox
        identity = identify(os.environ, child.pid, job)
        self._attribution = {"job": identity.job, "process": identity.process_id(child.pid), "node": identity.node}
        self._collector = EventCollector(identity, ProcessTree(child.pid, earlier_pids), child.started)
        self._began = self._sample_due = self._affordable_at = time.monotonic()
        self._now = child.started
        self._has_unreconciled_sample = False
        self._reported_drops = 0
        self._has_ended = threading.Event()
        self._failure: Exception | None = None

    def run(self, name: str) -> RunResult:
        thread = threading.Thread(target=self._poll_until_exit, name="jobtop.monitor", daemon=True)
        with self._catch_failure():
            for sink in self._sinks:
                sink.start(self._attribution)
            self._send(self._collector.start_events(name))
            thread.start()
        ending = self._child.wait()
        self._has_ended.set()
        if thread.is_alive():
            thread.join()
        ending = ending._replace(ended=max(ending.ended, self._now))
        if self._failure is None:
            with self._catch_failure():
                self._read_final_events(ending.ended)
        with self._catch_failure():
            self._send(chain(self._collector.reconcile(ending.ended), self._collector.end_events(ending)))
        peak_bytes = max(self._collector.peak_rss_bytes, ending.largest_rss_bytes or 0) or None
        complaints = [*self._warnings(), *filter(None, (sink.close() for sink in self._sinks))]
        return RunResult(self._child.started, ending, peak_bytes, complaints)

    @contextmanager
    def _catch_failure(self) -> Iterator[None]:
        """Such as a job that has used up its memory or its threads. The command matters more than its report."""
        try:
            yield
        except Exception as error:
            self._failure = self._failure or error

    def _warnings(self) -> Iterator[str]:
        if self._failure is not None:
            yield f"stopped watching the command: {self._failure!r}"
        for rejection in self._collector.stream.rejections.values():
            yield f"JOBTOP_EVENTS: rejected {rejection}"
        if self._inbox.dropped:
            yield f"JOBTOP_EVENTS: dropped {self._inbox.dropped:,} lines that came too fast"
        if self._collector.killed_while_batching:
            yield "a busy Python process ended abruptly, and its last spans may be missing"
        if self._inbox.is_deleted():
            yield "JOBTOP_EVENTS: the file was deleted, so any later events are lost"

    def _poll_until_exit(self) -> None:
        cpu_limit_s = resource.getrlimit(resource.RLIMIT_CPU)[0]
        with self._catch_failure():
            while not self._has_ended.wait(POLL_S if self._inbox.is_drained else 0):
                if cpu_limit_s != resource.RLIM_INFINITY and time.process_time() > _CPU_LIMIT_SHARE * cpu_limit_s:
                    raise TimeoutError("jobtop is near its limit on CPU time")
                self._send(self._poll())

    def _poll(self) -> Iterator[RawEvent]:
        batches, moment = [self._inbox.read()], time.monotonic()
        self._now = now = max(self._now, time.time())
        is_wanted = moment >= self._sample_due or self._collector.needs_sample(batches[0])
        if is_wanted and moment >= self._affordable_at - _BURST_S / SAMPLING_SHARE:
            yield from self._sample(moment, now)
            # A process that has just been found gone may have had last words.
            batches.append(self._inbox.read())
            self._has_unreconciled_sample = True
        for batch in batches:
            yield from self._collector.apply_batch(batch, now) if batch.items else ()
        if self._has_unreconciled_sample and self._inbox.is_drained:
            self._has_unreconciled_sample = False
            yield from self._collector.reconcile(now)
        if untold := self._inbox.dropped - self._reported_drops:
            self._reported_drops += untold
            yield drop_notice(untold) | self._attribution | {"ts": now}

    def _sample(self, moment: float, now: float) -> list[RawEvent]:
        cpu_before_s = time.thread_time()
        events = list(self._collector.sample(now))
        earned_after_s = (time.thread_time() - cpu_before_s) / SAMPLING_SHARE
        self._affordable_at = max(self._affordable_at, moment) + earned_after_s
        # Often at first, so that a short command is seen too.
        self._sample_due = moment + min(max(SAMPLE_S, earned_after_s), moment - self._began)
        return events

    def _read_final_events(self, now: float) -> None:
        # Before the sample, to learn of every process; and after it, for the last words of those that it finds gone.
        for batch in self._inbox.read_to_end():
            self._send(self._collector.apply_batch(batch, now))
        self._send(self._collector.sample(now))
        for batch in self._inbox.read_final():
            self._send(self._collector.apply_batch(batch, now))

    def _send(self, events: Iterator[RawEvent]) -> None:
        if batch := list(events):
            for sink in self._sinks:
                sink.send(batch)
