"""Keeps a listing current without holding up the keyboard."""

from collections.abc import Callable
from time import perf_counter
from typing import Generic, TypeVar

from jobtop.model.fleet import Fleet
from jobtop.pacing import Pacer
from jobtop.ui.widgets.canvas import Canvas
from jobtop.views.listing import Listing, Steps

R = TypeVar("R")
AT_ONCE_S = 0.008
"""Most updates take less than this, and are done before the frame is drawn."""
REST_PER_WORK = 25
"""A table that is costly to rebuild is rebuilt less often, so that it takes at most a 25th of the time."""


class Updater(Generic[R]):
    def __init__(self, owner: Canvas, listing: Listing[R], on_update: Callable[[], None]) -> None:
        self.shown = listing
        self._owner = owner
        self._on_update = on_update
        self._wanted = listing
        self._fleet: Fleet | None = None
        self._steps: Steps[None] | None = None
        self._work_s = 0.0
        self._rest_until = 0.0

    @property
    def is_switching(self) -> bool:
        return self._wanted is not self.shown

    def switch_to(self, listing: Listing[R]) -> None:
        """The old listing stays on screen until the new one is ready."""
        self._wanted, self._steps, self._rest_until = listing, None, 0

    def update(self, fleet: Fleet) -> None:
        if fleet is not self._fleet:
            self._fleet, self._steps, self._rest_until = fleet, None, 0
        if self._steps is not None or perf_counter() < self._rest_until or self._wanted.is_current(fleet):
            return
        self._steps, self._work_s = self._wanted.update(fleet), 0
        while self._steps is not None and self._work_s < AT_ONCE_S:
            self._step()
        if self._steps is not None:
            self._owner.run_worker(self._carry_on(self._steps))

    def finish_switch(self) -> None:
        """Make the rows those that the user has asked for, before acting on one."""
        while self._steps is not None and self.is_switching:
            self._step()

    async def _carry_on(self, steps: Steps[None]) -> None:
        pacer = Pacer()
        while self._steps is steps:
            self._step()
            await pacer.breathe()
        self._owner.redraw()

    def _step(self) -> None:
        assert self._steps is not None
        began = perf_counter()
        is_done = next(self._steps, True)
        self._work_s += perf_counter() - began
        if is_done:
            self._steps, self.shown = None, self._wanted
            self._rest_until = perf_counter() + self._work_s * REST_PER_WORK
            self._on_update()
