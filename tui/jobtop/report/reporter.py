"""Collects a process's spans, and sends them from a thread of its own. A forked child gets a new reporter."""

import atexit
import gc
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice
from time import monotonic, perf_counter, sleep, time
from typing import TYPE_CHECKING, Any

from jobtop.report.events import PlainEvent, ProcessFields, process_event
from jobtop.report.span_buffers import ExchangeBuffer, PhaseBuffer, WorkItemCounter
from jobtop.timing.throttle import BurstAllowance, Throttle

if TYPE_CHECKING:
    from jobtop.report.destination import Destination

FLUSH_S = 0.1
FIGURES_S = 1.0
_DIRECT_WRITES = Throttle(100, longest_s=60)
"""A main process spends 1% of its time on writing spans as they end. Past that it batches them."""
_DIRECT_BURST_S = 0.02
"""Time that it may spend ahead of that share."""
_LOCK_WAIT_S = 5
_AFTER_CHILDREN = -100
"""A finalizer's priority. multiprocessing runs the negative ones once it has waited for its processes."""
_BATCH_EVENTS = 500

current: "Reporter | None" = None
"""This process's reporter, if it has started one."""
_starts_at_first_span = False
_starting = threading.RLock()


class Reporter:
    """Buffers one process's spans, and flushes them to its destination.

    Where the sink is a local file, a span is written directly as it ends, since a process may be killed at any moment.
    A pool routinely kills its workers, so they never batch.
    """

    def __init__(self, destination: "Destination", *, is_worker: bool) -> None:
        self._exchanges, self._phases, self._work = ExchangeBuffer(), PhaseBuffer(), WorkItemCounter()
        self.buffers: dict[str, Any] = {"exchange": self._exchanges, "phase": self._phases, "work_item": self._work}
        """The buffers, by the kind of span. Each has `begin` and `end`."""
        self._destination = destination
        self._sink = destination.sink
        self._is_worker = is_worker
        self.writes_directly = self._sink.is_local
        self._direct_allowance = BurstAllowance(_DIRECT_WRITES, _DIRECT_BURST_S)
        self._lock = threading.RLock()
        self._is_sending = self._is_closed = False
        self._figures_due = 0.0
        self._reported_figures: ProcessFields = {}
        self._reported_drops = 0
        self._gc_s = self._gc_began = 0.0

    def time_garbage_collection(self, stage: str, _info: object) -> None:
        """Add up the time that the garbage collector takes. For `gc.callbacks`."""
        if stage == "start":
            self._gc_began = perf_counter()
        elif self._gc_began:
            self._gc_s += perf_counter() - self._gc_began

    def flush_until_closed(self) -> None:
        """Run the reporter's thread."""
        while not self._is_closed:
            sleep(FLUSH_S)
            # Nothing that goes wrong here is the program's concern.
            with suppress(Exception):
                self._run_locked(self._flush)

    def write_directly(self) -> None:
        """Write the spans that have ended, from the program's own thread."""
        self._run_locked(self._send_ended)

    def close(self) -> None:
        """Flush for the last time. A reporter that was inherited through a fork does nothing."""
        if self is current and not self._is_closed:
            self._is_closed = True
            self._figures_due = 0
            with suppress(Exception):
                self._run_locked(self._flush_and_close)

    def close_at_exit(self) -> None:
        """Close, but after multiprocessing has waited for its processes, which may report through this one."""
        multiprocessing = sys.modules.get("multiprocessing.util")
        if multiprocessing is None or multiprocessing.is_exiting():
            self.close()
        else:
            multiprocessing.Finalize(None, self.close, exitpriority=_AFTER_CHILDREN)

    def _run_locked(self, send: Callable[[], None]) -> None:
        if not self._lock.acquire(timeout=_LOCK_WAIT_S):
            return
        # A signal handler or a finalizer may end a span in the middle of a write.
        is_nested, self._is_sending = self._is_sending, True
        try:
            if not is_nested:
                send()
        finally:
            self._is_sending = is_nested
            self._lock.release()

    def _send_ended(self) -> None:
        began = perf_counter()
        if events := [*self._ended_events(), *self._changed_figures(self._work.figures())]:
            self._sink.send(events)
        if not self._is_worker:
            now = perf_counter()
            self._direct_allowance.spend(now - began, now)
            if self.writes_directly and self._direct_allowance.is_exhausted(now):
                self._sink.send([self._batching_event(is_batching=True)])
                self.writes_directly = False

    def _flush(self) -> None:
        are_figures_due = monotonic() >= self._figures_due
        if are_figures_due:
            self._figures_due = monotonic() + FIGURES_S
        attribution, monitor = self._destination.attribution, self._destination.self_monitor
        events: Iterator[PlainEvent] = chain(
            self._phases.open_events(attribution, includes_sent=are_figures_due),
            self._exchanges.open_events(attribution),
            self._ended_events(),
        )
        while batch := list(islice(events, _BATCH_EVENTS)):
            self._sink.send(batch)
        if are_figures_due:
            self._send_figures()
        if new_drops := self._exchanges.dropped + self._phases.dropped - self._reported_drops:
            self._sink.count_dropped(new_drops)
            self._reported_drops += new_drops
        if monitor is not None:
            monitor.forward_workers(self._sink, checks_for_killed=are_figures_due)
        self._update_write_mode()

    def _send_figures(self) -> None:
        figures: ProcessFields = {"gc_s": self._gc_s, **self._work.figures()}
        if monitor := self._destination.self_monitor:
            figures |= monitor.sample()
        if events := self._changed_figures(figures):
            self._sink.send(events)

    def _update_write_mode(self) -> None:
        if not self._sink.is_local:
            self.writes_directly = False
        elif not self.writes_directly and (self._is_closed or self._direct_allowance.is_full(perf_counter())):
            self.writes_directly = True
            last_batched = [*self._ended_events(), *self._changed_figures(self._work.figures())]
            self._sink.send([*last_batched, self._batching_event(is_batching=False)])

    def _flush_and_close(self) -> None:
        self._flush()
        self._destination.close()

    def _ended_events(self) -> Iterator[PlainEvent]:
        attribution = self._destination.attribution
        return chain(self._phases.ended_events(attribution), self._exchanges.ended_events(attribution))

    def _changed_figures(self, figures: ProcessFields) -> list[PlainEvent]:
        """Return an event with the figures, or none if they are all as last reported."""
        if figures.items() <= self._reported_figures.items():
            return []
        self._reported_figures |= figures
        return [process_event(self._destination.process_key, {"gc_s": self._gc_s, **figures}, ts=time())]

    def _batching_event(self, *, is_batching: bool) -> PlainEvent:
        return process_event(self._destination.process_key, {"is_batching": is_batching})


def start(*, is_forked: bool = False) -> None:
    """Start this process's reporter, if it has somewhere to report. Never raises."""
    global current, _starts_at_first_span
    if not (os.environ.get("JOBTOP_EVENTS") or os.environ.get("JOBTOP_TO")):
        return
    if "jobtop.runner" in sys.modules:
        # `jobtop run` shares this package's modules, and the variables are meant for its command.
        return
    if not is_forked and any("from multiprocessing.forkserver import" in word for word in sys.orig_argv):
        # The fork server or one of its workers. The server only forks, so it must have no thread.
        _starts_at_first_span = True
        return
    with suppress(Exception), _signals_blocked():
        # Imported late, so that a program with nowhere to report loads as little as possible.
        from jobtop.report.destination import open_destination

        # A spawned worker imports the program's modules before it learns who its parent is, but after it is named.
        multiprocessing = sys.modules.get("multiprocessing.process")
        is_managed = multiprocessing is not None and multiprocessing.current_process().name != "MainProcess"
        is_worker = is_forked or is_managed
        if (destination := open_destination(is_worker=is_worker)) is None:
            return
        reporter = Reporter(destination, is_worker=is_worker)
        threading.Thread(target=reporter.flush_until_closed, name="jobtop.report", daemon=True).start()
        gc.callbacks.append(reporter.time_garbage_collection)
        atexit.register(reporter.close_at_exit)
        if is_managed:
            from multiprocessing.util import Finalize

            # A forked worker leaves through os._exit, which skips atexit.
            Finalize(None, reporter.close, exitpriority=_AFTER_CHILDREN)
        current = reporter


@contextmanager
def _signals_blocked() -> Iterator[None]:
    """Block all signals. Threads that start meanwhile inherit that, so never get one that the program waits for."""
    import signal

    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)


def start_in_child() -> Reporter | None:
    """Start a forked process's reporter, at its first span. Most forks go on to exec, or report nothing."""
    global _starts_at_first_span
    if _starts_at_first_span:
        with _starting:
            if _starts_at_first_span and current is None:
                start(is_forked=True)
            _starts_at_first_span = False
    return current


def _reset_after_fork() -> None:
    global current, _starts_at_first_span, _starting
    _starting = threading.RLock()
    if current is not None:
        with suppress(ValueError):
            gc.callbacks.remove(current.time_garbage_collection)
        current = None
        _starts_at_first_span = True


os.register_at_fork(after_in_child=_reset_after_fork)
