"""Gathers a process's spans, and passes them on from a thread of its own."""

import atexit
import gc
import os
import sys
import threading
from contextlib import suppress
from itertools import chain, islice
from time import monotonic, perf_counter, sleep, time
from typing import TYPE_CHECKING, Any

from jobtop.report.tracks import Exchanges, Phases, RawEvent, WorkItems

if TYPE_CHECKING:
    from jobtop.report.outlets import Outlet

FLUSH_S = 0.1
FIGURES_S = 1.0
EAGER_FLUSHES = 100
"""In each FLUSH_S. A pool kills its workers without warning, so they write as each span ends, at up to this rate."""
_BATCH_EVENTS = 500

current: "Recorder | None" = None
_is_idle_child = False
_starting = threading.RLock()


class Recorder:
    def __init__(self, outlet: "Outlet", is_child: bool) -> None:
        self._exchanges, self._phases, self._work = Exchanges(), Phases(), WorkItems()
        self.tracks: dict[str, Any] = {"exchange": self._exchanges, "phase": self._phases, "work_item": self._work}
        self._is_eager = is_child and outlet.is_local
        self.eager_flushes_left = EAGER_FLUSHES * self._is_eager
        self._outlet = outlet
        self._flushing = threading.Lock()
        self._is_closed = False
        self._figures_due = 0.0
        self._figures: RawEvent = {}
        self._drops_told = 0
        self._gc_s = self._gc_began = 0.0

    def time_collection(self, stage: str, _info: object) -> None:
        if stage == "start":
            self._gc_began = perf_counter()
        elif self._gc_began:
            self._gc_s += perf_counter() - self._gc_began

    def keep_flushing(self) -> None:
        while not self._is_closed:
            sleep(FLUSH_S)
            self.eager_flushes_left = EAGER_FLUSHES * self._is_eager
            self._flush(wait_s=0)

    def flush_eagerly(self) -> None:
        self.eager_flushes_left = max(0, self.eager_flushes_left - 1)
        self._flush(wait_s=0)

    def close(self) -> None:
        if self is current and not self._is_closed:
            self._is_closed, self._figures_due = True, 0
            self._flush(wait_s=5)
            with suppress(Exception):
                self._outlet.close()

    def _flush(self, wait_s: float) -> None:
        if not self._flushing.acquire(timeout=wait_s):
            return
        try:
            # Nothing that goes wrong here is the program's concern.
            with suppress(Exception):
                self._send()
        finally:
            self._flushing.release()

    def _send(self) -> None:
        if is_due := monotonic() >= self._figures_due:
            self._figures_due = monotonic() + FIGURES_S
        who = self._outlet.who
        events = chain(self._phases.events(who, restates_open=is_due), self._exchanges.events(who))
        while batch := list(islice(events, _BATCH_EVENTS)):
            self._outlet.send(batch)
        if is_due or self._is_eager:
            figures = {"gc_s": self._gc_s, **self._work.figures(), **self._outlet.sample()}
            if figures != self._figures:
                self._figures = figures
                self._outlet.send([{**self._outlet.process, "ts": time(), **figures}])
        if (dropped := self._exchanges.dropped + self._phases.dropped) > self._drops_told:
            self._outlet.count_dropped(dropped - self._drops_told)
            self._drops_told = dropped


def start(*, is_child: bool = False) -> None:
    global current
    if not (os.environ.get("JOBTOP_EVENTS") or os.environ.get("JOBTOP_TO")):
        return
    with suppress(Exception):
        from jobtop.report.outlets import open_outlet

        # A spawned worker imports the program's modules before it is told who its parent is, but after it is named.
        multiprocessing = sys.modules.get("multiprocessing.process")
        is_worker = multiprocessing is not None and multiprocessing.current_process().name != "MainProcess"
        if (outlet := open_outlet()) is None:
            return
        recorder = Recorder(outlet, is_child or is_worker)
        threading.Thread(target=recorder.keep_flushing, name="jobtop.report", daemon=True).start()
        gc.callbacks.append(recorder.time_collection)
        atexit.register(recorder.close)
        if is_worker:
            from multiprocessing.util import Finalize

            # A forked worker leaves through os._exit, which skips atexit.
            Finalize(None, recorder.close, exitpriority=0)
        current = recorder


def start_in_child() -> Recorder | None:
    """A forked process gets a recorder at its first span, since most forks go on to exec or report nothing."""
    global _is_idle_child
    if _is_idle_child:
        with _starting:
            if _is_idle_child and current is None:
                start(is_child=True)
            _is_idle_child = False
    return current


def _forget_parent() -> None:
    global current, _is_idle_child, _starting
    _starting = threading.RLock()
    if current is not None:
        with suppress(ValueError):
            gc.callbacks.remove(current.time_collection)
        current, _is_idle_child = None, True


os.register_at_fork(after_in_child=_forget_parent)
