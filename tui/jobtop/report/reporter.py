"""Gathers a process's spans, and passes them on from a thread of its own."""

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

from jobtop.report.buffers import ExchangeBuffer, PhaseBuffer, RawEvent, WorkItemCounter

if TYPE_CHECKING:
    from jobtop.report.sinks import Outlet

FLUSH_S = 0.1
FIGURES_S = 1.0
DIRECT_SHARE = 0.01
"""Of its time, a main process spends this much on writing spans as they end. Past that it batches them."""
_DIRECT_BURST_S = 0.02
"""Time that it may spend ahead of that share."""
_LOCK_WAIT_S = 5
_AFTER_CHILDREN = -100
"""multiprocessing runs the finalizers with a negative priority once it has waited for its processes."""
_BATCH_EVENTS = 500

current: "Reporter | None" = None
_is_idle_child = False
_starting = threading.RLock()


class Reporter:
    """One process's spans, on their way to an outlet.

    Where the outlet is a local file, a span is written as it ends, since a process may be killed at any moment. A pool
    kills its workers as a matter of course, so they never batch.
    """

    def __init__(self, outlet: "Outlet", *, is_worker: bool) -> None:
        self._exchanges, self._phases, self._work = ExchangeBuffer(), PhaseBuffer(), WorkItemCounter()
        self.buffers: dict[str, Any] = {"exchange": self._exchanges, "phase": self._phases, "work_item": self._work}
        self._outlet = outlet
        self._is_worker = is_worker
        self.writes_directly = outlet.is_local
        self._direct_budget_s = _DIRECT_BURST_S
        self._lock = threading.RLock()
        self._is_sending = self._is_closed = False
        self._figures_due = 0.0
        self._figures: RawEvent = {}
        self._reported_drops = 0
        self._gc_s = self._gc_began = 0.0

    def time_garbage_collection(self, stage: str, _info: object) -> None:
        if stage == "start":
            self._gc_began = perf_counter()
        elif self._gc_began:
            self._gc_s += perf_counter() - self._gc_began

    def flush_until_closed(self) -> None:
        while not self._is_closed:
            sleep(FLUSH_S)
            # Nothing that goes wrong here is the program's concern.
            with suppress(Exception):
                self._run_locked(self._flush)

    def write_directly(self) -> None:
        """Write the spans that have ended, from the program's own thread."""
        self._run_locked(self._send_ended)

    def close(self) -> None:
        if self is current and not self._is_closed:
            self._is_closed, self._figures_due = True, 0
            with suppress(Exception):
                self._run_locked(self._flush_and_close)

    def close_at_exit(self) -> None:
        """Close, but after multiprocessing has waited for its processes, which may report by way of this one."""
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
            self._outlet.send(events)
        if not self._is_worker:
            self._direct_budget_s -= perf_counter() - began
            if self._direct_budget_s < 0 and self.writes_directly:
                self._outlet.send([self._batching_event(is_batching=True)])
                self.writes_directly = False

    def _flush(self) -> None:
        if is_due := monotonic() >= self._figures_due:
            self._figures_due = monotonic() + FIGURES_S
        outlet = self._outlet
        opened = chain(self._phases.open_events(outlet.who, restates=is_due), self._exchanges.open_events(outlet.who))
        events = chain(opened, self._ended_events())
        while batch := list(islice(events, _BATCH_EVENTS)):
            outlet.send(batch)
        if is_due and (batch := self._changed_figures({"gc_s": self._gc_s, **self._work.figures(), **outlet.sample()})):
            outlet.send(batch)
        if (dropped := self._exchanges.dropped + self._phases.dropped) > self._reported_drops:
            outlet.count_dropped(dropped - self._reported_drops)
            self._reported_drops = dropped
        outlet.forward(looks_for_deaths=is_due)
        self._update_write_mode()

    def _update_write_mode(self) -> None:
        self._direct_budget_s = min(_DIRECT_BURST_S, self._direct_budget_s + DIRECT_SHARE * FLUSH_S)
        if not self._outlet.is_local:
            self.writes_directly = False
        elif not self.writes_directly and (self._direct_budget_s == _DIRECT_BURST_S or self._is_closed):
            self.writes_directly = True
            last = [*self._ended_events(), *self._changed_figures(self._work.figures())]
            self._outlet.send([*last, self._batching_event(is_batching=False)])

    def _flush_and_close(self) -> None:
        self._flush()
        self._outlet.close()

    def _ended_events(self) -> Iterator[RawEvent]:
        return chain(self._phases.ended_events(self._outlet.who), self._exchanges.ended_events(self._outlet.who))

    def _changed_figures(self, figures: RawEvent) -> list[RawEvent]:
        if figures.items() <= self._figures.items():
            return []
        self._figures |= figures
        return [{**self._outlet.process, "ts": time(), "gc_s": self._gc_s, **figures}]

    def _batching_event(self, *, is_batching: bool) -> RawEvent:
        """Tell `jobtop run` whether spans would be lost if this process were killed now."""
        return {**self._outlet.process, "is_batching": is_batching}


def start(*, is_forked: bool = False) -> None:
    global current, _is_idle_child
    if not (os.environ.get("JOBTOP_EVENTS") or os.environ.get("JOBTOP_TO")):
        return
    if "jobtop.cli.commands.run" in sys.modules:
        # `jobtop run` shares this package's modules, and the variables are meant for its command.
        return
    if not is_forked and any("from multiprocessing.forkserver import" in word for word in sys.orig_argv):
        # The fork server or one of its workers. The server only forks, so it must have no thread.
        _is_idle_child = True
        return
    with suppress(Exception), _signals_blocked():
        from jobtop.report.sinks import open_outlet

        # A spawned worker imports the program's modules before it is told who its parent is, but after it is named.
        multiprocessing = sys.modules.get("multiprocessing.process")
        is_managed = multiprocessing is not None and multiprocessing.current_process().name != "MainProcess"
        is_worker = is_forked or is_managed
        if (outlet := open_outlet(is_worker=is_worker)) is None:
            return
        recorder = Reporter(outlet, is_worker=is_worker)
        threading.Thread(target=recorder.flush_until_closed, name="jobtop.report", daemon=True).start()
        gc.callbacks.append(recorder.time_garbage_collection)
        atexit.register(recorder.close_at_exit)
        if is_managed:
            from multiprocessing.util import Finalize

            # A forked worker leaves through os._exit, which skips atexit.
            Finalize(None, recorder.close, exitpriority=_AFTER_CHILDREN)
        current = recorder


@contextmanager
def _signals_blocked() -> Iterator[None]:
    """Threads that start meanwhile inherit this, and so never take a signal that the program means to wait for."""
    import signal

    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)


def start_in_child() -> Reporter | None:
    """A forked process gets a recorder at its first span, since most forks go on to exec or report nothing."""
    global _is_idle_child
    if _is_idle_child:
        with _starting:
            if _is_idle_child and current is None:
                start(is_forked=True)
            _is_idle_child = False
    return current


def _reset_after_fork() -> None:
    global current, _is_idle_child, _starting
    _starting = threading.RLock()
    if current is not None:
        with suppress(ValueError):
            gc.callbacks.remove(current.time_garbage_collection)
        current, _is_idle_child = None, True


os.register_at_fork(after_in_child=_reset_after_fork)
