"""Pausing, stepping and playing through the history on screen."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

from jobtop.history.history import FleetHistory
from jobtop.model.fleet import Fleet
from jobtop.model.snapshot import snapshot_of
from jobtop.timing.pacing import Pacer

SPEEDS = (1, 2, 5, 10, 20, 50, 100)
SHORT_STEP_S = 10
LONG_STEP_S = 60
_PLAY_STEP_S = 0.25


class Playback:
    """Which moment the screen shows: the live model, a paused snapshot, or the result of a seek."""

    def __init__(self, history: FleetHistory) -> None:
        self.history = history
        self.fleet = history.live
        """What the screen shows."""
        self.moment: float | None = None
        """The time of `fleet`, unless that is live."""
        self.is_paused = False
        """Whether `fleet` is the live model as it was stopped, and not a moment that the user chose."""
        self.is_playing = False
        self.earlier: Fleet | None = None
        """The activity and failures in a relay's recording, which may be from before the relay last started."""
        self.speed = 1
        self._target: float | None = None
        """The moment that was asked for, or None while live."""
        self._moved = asyncio.Event()
        self._seek_done = asyncio.Event()
        self._seek_done.set()

    @property
    def start(self) -> float:
        """The earliest moment that can be shown."""
        return self.history.start

    @property
    def is_seeking(self) -> bool:
        """Whether `fleet` is not yet at the moment that was asked for."""
        return not self._seek_done.is_set()

    def toggle_pause(self) -> None:
        """Pause the live model, or return to it from anywhere else."""
        if self._target is None and not self.history.is_replay:
            self._target = self.moment = self.history.end
            self.fleet, self.is_paused = snapshot_of(self.history.live), True
        else:
            self.go_live()

    def go_live(self) -> None:
        """Return to the present."""
        self.fleet, self._target, self.moment = self.history.live, None, None
        self.is_paused = self.is_playing = False
        self.history.clear_seek_cache()
        self._moved.set()
        self._seek_done.set()

    def go_to(self, moment: float) -> bool:
        """Start a seek. Return whether the history reaches that far back; if not, go to its start."""
        start = self.history.start
        if max(moment, start) >= self.history.end:
            self.go_live()
        else:
            self._target = max(moment, start)
            self._seek_done.clear()
            self._moved.set()
        return moment >= start

    def step(self, seconds: float) -> bool:
        """Go forward, or back if `seconds` is negative, as `go_to` does."""
        return self.go_to((self.history.end if self._target is None else self._target) + seconds)

    def toggle_play(self) -> None:
        """Start or stop playing. From the present, play from the start."""
        if self._target is None:
            self.go_to(self.history.start)
        self.is_playing = not self.is_playing and self._target is not None
        self._moved.set()

    def change_speed(self, steps: int) -> None:
        """Move up or down the list of `SPEEDS`."""
        self.speed = SPEEDS[max(0, min(SPEEDS.index(self.speed) + steps, len(SPEEDS) - 1))]

    async def wait_for_seek(self) -> None:
        """Wait until `fleet` is at the moment that was asked for."""
        await self._seek_done.wait()

    async def run(self, show: Callable[[], object]) -> None:
        """Follow the user's moves until cancelled, calling `show` after each."""
        while True:
            began = monotonic()
            self._moved.clear()
            if self.is_seeking and self._target is not None:
                await self._show_moment(self._target, show)
            with suppress(TimeoutError):
                async with asyncio.timeout(_PLAY_STEP_S if self.is_playing else None):
                    await self._moved.wait()
            if self.is_playing and not self._moved.is_set():
                self.step(self.speed * (monotonic() - began))
                if self._target is None:
                    show()

    async def _show_moment(self, moment: float, show: Callable[[], object]) -> None:
        fleet = await self._seek(moment)
        if fleet is None:
            return
        self.fleet, self.moment, self.is_paused = fleet, moment, False
        self._seek_done.set()
        show()
        if not self.is_playing:
            # These fill the seek cache for the likely next move.
            await self._seek(moment - SHORT_STEP_S)
            await self._seek(moment - LONG_STEP_S)

    async def _seek(self, moment: float) -> Fleet | None:
        """Return the model at a moment, or None if the user moves on first."""
        steps, pacer = self.history.seek(moment), Pacer()
        while not self._moved.is_set():
            try:
                next(steps)
            except StopIteration as end:
                fleet: Fleet = end.value.fleet
                return fleet
            await pacer.maybe_yield()
        return None
