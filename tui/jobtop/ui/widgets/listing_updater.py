"""Keeps a listing current without holding up the keyboard."""

import asyncio
from collections.abc import Callable, Hashable
from time import perf_counter, thread_time
from typing import Generic, TypeVar

from jobtop.model.fleet import Fleet
from jobtop.timing.pacing import Pacer
from jobtop.timing.steps import Steps
from jobtop.timing.throttle import Throttle
from jobtop.ui.widgets.canvas import Canvas
from jobtop.views.base.listing import Listing

R = TypeVar("R")
INLINE_WORK_S = 0.008
"""Most updates take less than this, and are done before the screen is redrawn."""
STEPS_PER_KEY = 24
"""Enough to finish a switch in a table of a few thousand rows, so that keys typed ahead act on the right row."""
_DONE = object()
_QUICK_TABLE = Throttle(25, longest_s=0.5)
_SLOW_TABLE = Throttle(4, longest_s=30)
_QUIET_TABLE = Throttle(100, longest_s=300)
"""For a table that is out of date only because time has passed. An event ends this rest."""
QUIET_GRACE_S = 15
"""How long such a table is not counted as behind. The ages in its cells are worked out as they are drawn."""


def rest_after(work_s: float) -> float:
    """Return how long to wait before the next update.

    A table takes a 25th of the time. Where that would put it over a second behind, it takes more, up to a fifth.
    It never rests for more than half a minute.
    """
    return max(_QUICK_TABLE.rest_s(work_s), _SLOW_TABLE.rest_s(work_s))


class ListingUpdater(Generic[R]):
    """Runs a table's updates in short steps, and tracks how far behind the model its rows are.

    A switch is the first update after a change of filter or sort.
    """

    def __init__(self, owner: Canvas, listing: Listing[R], on_update: Callable[[], None]) -> None:
        self.shown = listing
        """The listing whose rows are on screen."""
        self.is_switching = True
        """Whether the rows under the user's filter and sort are yet to come."""
        self._owner = owner
        self._on_update = on_update
        self._requested = listing
        self._fleet: Fleet | None = None
        self._steps: Steps[None] | None = None
        self._work_s = 0.0
        self._cpu_s = 0.0
        """The same work without any stall of the machine, which must not bring on a rest of minutes."""
        self._rest_until = 0.0
        self._is_resting = False
        self._version: Hashable = None
        """Of the model, as the last update began."""
        self._quiet_until = 0.0
        self._behind_since: float | None = None
        self._asked_again_at: float | None = None
        """When an update was first asked for during the one that is running."""
        self._after_switch: list[Callable[[], object]] = []

    @property
    def lag_s(self) -> float:
        """For how long a change in the model has been waiting to be shown."""
        return 0 if self._behind_since is None else max(0, perf_counter() - self._behind_since)

    def switch_to(self, listing: Listing[R]) -> None:
        """Replace the listing. The old one stays on screen until the new one is ready."""
        self._requested, self._steps, self._rest_until, self._quiet_until = listing, None, 0, 0
        self.is_switching, self._after_switch = True, []

    def update(self, fleet: Fleet) -> None:
        """Start an update if the rows are out of date, unless one is running or the rest after the last is not over."""
        if fleet is not self._fleet:
            self._fleet, self._steps, self._rest_until, self._quiet_until = fleet, None, 0, 0
        now = perf_counter()
        if self._steps is not None:
            self._asked_again_at = self._asked_again_at or now
        elif self._requested.is_current(fleet):
            self._behind_since = None
        elif self._is_quiet(fleet):
            self._behind_since = self._behind_since or now + QUIET_GRACE_S
        else:
            self._behind_since = min(self._behind_since or now, now)
            if now < self._rest_until:
                self._update_after_rest()
            else:
                self._start(fleet)

    def try_finish_switch(self) -> None:
        """Finish a switch at once if it is short. A long one goes on in the background."""
        if self.is_switching:
            self.update(self._owner.context.fleet)
        if self.is_switching and not self._after_switch:
            for _ in range(STEPS_PER_KEY):
                if self._steps is not None:
                    self._step()

    def after_switch(self, action: Callable[[], object]) -> None:
        """Act on the rows that the user has asked for: now if they are ready, else as soon as they are."""
        self.try_finish_switch()
        if self.is_switching:
            self._after_switch.append(action)
        else:
            action()

    def _is_quiet(self, fleet: Fleet) -> bool:
        """Return whether no event has come since the last update, and the longer rest for that case is not over."""
        return perf_counter() < self._quiet_until and fleet.version == self._version

    def _start(self, fleet: Fleet) -> None:
        self._version, self._cpu_s = fleet.version, 0
        self._steps, self._work_s, self._asked_again_at = self._requested.update(fleet), 0, None
        while self._steps is not None and self._work_s < INLINE_WORK_S:
            self._step()
        if self._steps is not None:
            self._owner.run_worker(self._run_in_background(self._steps))

    async def _run_in_background(self, steps: Steps[None]) -> None:
        pacer = Pacer()
        while self._steps is steps:
            self._step()
            await pacer.maybe_yield()
        self._owner.redraw()

    def _step(self) -> None:
        assert self._steps is not None
        began, cpu_before = perf_counter(), thread_time()
        is_done = next(self._steps, _DONE) is _DONE
        self._work_s += perf_counter() - began
        self._cpu_s += thread_time() - cpu_before
        if is_done:
            self._finish()

    def _finish(self) -> None:
        assert self._fleet is not None
        # The first update of a listing may cost far more than the later ones, which only catch up.
        self._rest_until = 0 if self.is_switching else perf_counter() + rest_after(self._work_s)
        is_typical = not (self.is_switching and self._requested.is_packed)
        self._quiet_until = perf_counter() + _QUIET_TABLE.rest_s(self._cpu_s) if is_typical else 0
        self._steps, self.shown, self.is_switching = None, self._requested, False
        self._behind_since = None
        is_asked_again = self._asked_again_at is not None and not self._is_quiet(self._fleet)
        if is_asked_again and not self.shown.is_current(self._fleet):
            self._behind_since = self._asked_again_at
            self._update_after_rest()
        self._on_update()
        actions, self._after_switch = self._after_switch, []
        for action in actions:
            action()

    def _update_after_rest(self) -> None:
        """Schedule an update for the end of the rest, since the next redraw may be seconds away."""
        if not self._is_resting:
            self._is_resting = True
            self._owner.run_worker(self._rest())

    async def _rest(self) -> None:
        await asyncio.sleep(self._rest_until - perf_counter())
        self._is_resting = False
        self._owner.update_from_model()
