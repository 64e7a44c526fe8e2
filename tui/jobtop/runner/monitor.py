"""The loop of `jobtop run`: decides when to sample and to read, and sends the events to the sinks."""

import os
import resource
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from jobtop.report.append_reader import AppendedEventReader, Lines
from jobtop.report.events import PlainEvent, drop_notice
from jobtop.report.identity import identify
from jobtop.report.sink import Sink
from jobtop.runner.child import Child, CommandExit
from jobtop.runner.collector import EventCollector
from jobtop.runner.tree import ProcessTree
from jobtop.timing.throttle import BurstAllowance, Throttle

if TYPE_CHECKING:
    from jobtop.protocol.framing import Batch

POLL_S = 0.05
"""How often the program's events are read, and so how exact the times are that are filled in."""
SAMPLE_S = 0.5
_SAMPLING = Throttle(250, longest_s=120)
"""Sampling takes 0.4% of one core. Where samples cost more, they come less often."""
_BURST_S = 0.02
"""CPU time that sampling may spend ahead of its share, so that marks that come close together each get a sample."""
_CPU_LIMIT_SHARE = 0.75
"""The share of a limit on CPU time at which monitoring stops. If jobtop reached the limit, the command would end."""


class RunResult(NamedTuple):
    """How a monitored command ended, and what went wrong with its report."""

    started: float
    exit: CommandExit
    peak_rss_bytes: int | None
    warnings: list[str]


class CommandMonitor:
    """Monitors a command from a thread, so that nothing it waits for can hold up the command's signals."""

    def __init__(
        self,
        child: Child,
        job: str | None,
        sinks: Sequence[Sink],
        reader: AppendedEventReader,
        earlier_pids: dict[int, int],
    ) -> None:
        """`earlier_pids` is `list_pids` from before the command started."""
        self._child, self._sinks, self._reader = child, sinks, reader
        identity = identify(os.environ, child.pid, job)
        self._attribution = identity.attribution(child.pid)
        self._collector = EventCollector(identity, ProcessTree(child.pid, earlier_pids), child.started)
        self._began = self._sample_due = time.monotonic()
        self._sampling_allowance = BurstAllowance(_SAMPLING, _BURST_S)
        self._now = child.started
        """The latest time on the wall clock. It never goes back."""
        self._has_unreconciled_sample = False
        self._reported_drops = 0
        self._has_ended = threading.Event()
        self._failure: Exception | None = None

    def run(self, name: str) -> RunResult:
        """Report on the command, as the job `name`, until it ends. Only the main thread may call this."""
        thread = threading.Thread(target=self._poll_until_exit, name="jobtop.monitor", daemon=True)
        with self._catch_failure():
            for sink in self._sinks:
                sink.start(self._attribution)
            self._send(self._collector.start_events(name))
            thread.start()
        exit = self._child.wait()
        self._has_ended.set()
        if thread.is_alive():
            thread.join()
        exit = exit._replace(ended=max(exit.ended, self._now))
        if self._failure is None:
            with self._catch_failure():
                self._read_final_events(exit.ended)
        with self._catch_failure():
            self._send(chain(self._collector.reconcile(exit.ended), self._collector.end_events(exit)))
        peak_bytes = max(self._collector.peak_rss_bytes, exit.largest_rss_bytes or 0) or None
        warnings = list(self._warnings())
        for sink in self._sinks:
            if warning := sink.close():
                warnings.append(warning)
        return RunResult(self._child.started, exit, peak_bytes, warnings)

    @contextmanager
    def _catch_failure(self) -> Iterator[None]:
        """Keep an error for the final warnings, as when a job has used up its memory. The command must go on."""
        try:
            yield
        except Exception as error:
            self._failure = self._failure or error

    def _warnings(self) -> Iterator[str]:
        if self._failure is not None:
            yield f"stopped watching the command: {self._failure!r}"
        for rejection in self._collector.rejections():
            yield f"JOBTOP_EVENTS: rejected {rejection}"
        if self._reader.dropped:
            yield f"JOBTOP_EVENTS: dropped {self._reader.dropped:,} lines that came too fast"
        if self._collector.killed_while_batching:
            yield "a busy Python process ended abruptly, and its last spans may be missing"
        if self._reader.is_deleted():
            yield "JOBTOP_EVENTS: the file was deleted, so any later events are lost"

    def _poll_until_exit(self) -> None:
        cpu_limit_s = resource.getrlimit(resource.RLIMIT_CPU)[0]
        with self._catch_failure():
            while not self._has_ended.wait(POLL_S if self._reader.is_drained else 0):
                if cpu_limit_s != resource.RLIM_INFINITY and time.process_time() > _CPU_LIMIT_SHARE * cpu_limit_s:
                    raise TimeoutError("jobtop is near its limit on CPU time")
                self._send(self._poll())

    def _poll(self) -> Iterator[PlainEvent]:
        lines = self._reader.read()
        monotonic_now = time.monotonic()
        self._now = now = max(self._now, time.time())
        batches = list(_parse([lines]))
        wants_sample = monotonic_now >= self._sample_due or any(map(self._collector.needs_sample, batches))
        if wants_sample and not self._sampling_allowance.is_exhausted(monotonic_now):
            yield from self._sample(monotonic_now, now)
            # A process that the sample found gone may have written more just before it ended.
            batches += _parse([self._reader.read()])
            self._has_unreconciled_sample = True
        for batch in batches:
            yield from self._collector.apply_batch(batch, now)
        if self._has_unreconciled_sample and self._reader.is_drained:
            self._has_unreconciled_sample = False
            yield from self._collector.reconcile(now)
        if new_drops := self._reader.dropped - self._reported_drops:
            self._reported_drops += new_drops
            yield {**drop_notice(new_drops, self._attribution), "ts": now}

    def _sample(self, monotonic_now: float, now: float) -> list[PlainEvent]:
        cpu_before_s = time.thread_time()
        events = list(self._collector.sample(now))
        work_s = time.thread_time() - cpu_before_s
        self._sampling_allowance.spend(work_s, monotonic_now)
        interval_s = max(SAMPLE_S, _SAMPLING.rest_s(work_s))
        # Often at first, so that a short command is seen too.
        self._sample_due = monotonic_now + min(interval_s, monotonic_now - self._began)
        return events

    def _read_final_events(self, now: float) -> None:
        # Before the sample, to learn of every process; and after it, for the last events of those that it finds gone.
        self._apply_lines(self._reader.read_to_end(), now)
        self._send(self._collector.sample(now))
        self._apply_lines(self._reader.read_final(), now)

    def _apply_lines(self, reads: Iterable[Lines], now: float) -> None:
        for batch in _parse(reads):
            self._send(self._collector.apply_batch(batch, now))

    def _send(self, events: Iterable[PlainEvent]) -> None:
        if plain_events := list(events):
            for sink in self._sinks:
                sink.send(plain_events)


def _parse(reads: Iterable[Lines]) -> "Iterator[Batch]":
    return (each.parse() for each in reads if each.lines)
