"""Pausing, stepping and playing through the history on screen."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from time import monotonic
from typing import Protocol

from msgspec import Struct

from jobtop.errors import DamagedIndex
from jobtop.history.history import FleetHistory
from jobtop.model.fleet import Fleet
from jobtop.model.snapshot import snapshot_of
from jobtop.protocol.requests import RequestError
from jobtop.timing.pacing import Pacer

SPEEDS = (1, 2, 5, 10, 20, 50, 100)
SHORT_STEP_S = 10
LONG_STEP_S = 60
_PLAY_STEP_S = 0.25
_NEAR_S = 2 * LONG_STEP_S
"""How far the user may move from a moment before its fetch is cancelled."""


class FetchedSpan(Struct, frozen=True):
    """A piece of a relay's past, and the moments that it can show."""

    history: FleetHistory
    start: float
    end: float


class RemotePast(Protocol):
    """The past that the session's relays keep."""

    @property
    def start(self) -> float | None:
        """The earliest moment that any of them has."""

    def fills_gap_in(self, fleet: Fleet) -> bool:
        """Return whether they may know more of a moment at which the link to one was down."""

    async def around(self, moment: float) -> FetchedSpan:
        """Fetch a span that holds a moment, or raise `RequestError`."""


class Playback:
    """Which moment the screen shows: the live model, a paused snapshot, or the result of a seek."""

    def __init__(self, history: FleetHistory) -> None:
        self.history = history
        self.remote: RemotePast | None = None
        self.fetching: float | None = None
        """The moment that a relay is being asked for."""
        self._fetched: FetchedSpan | None = None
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
        remote_start = self.remote.start if self.remote else None
        return self.history.start if remote_start is None else min(remote_start, self.history.start)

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
        self._fetched = None
        self._moved.set()
        self._seek_done.set()

    def go_to(self, moment: float) -> bool:
        """Start a seek. Return whether the history reaches that far back; if not, go to its start."""
        start = self.start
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
            self.go_to(self.start)
        self.is_playing = not self.is_playing and self._target is not None
        self._moved.set()

    def change_speed(self, steps: int) -> None:
        """Move up or down the list of `SPEEDS`."""
        self.speed = SPEEDS[max(0, min(SPEEDS.index(self.speed) + steps, len(SPEEDS) - 1))]

    async def wait_for_seek(self) -> None:
        """Wait until `fleet` is at the moment that was asked for."""
        await self._seek_done.wait()

    async def run(self, show: Callable[[], object], warn: Callable[[str], object] = lambda message: None) -> None:
        """Follow the user's moves until cancelled. Call `show` after each, or `warn` if it fails."""
        while True:
            began = monotonic()
            self._moved.clear()
            if self.is_seeking and self._target is not None:
                try:
                    await self._show_moment(self._target, show)
                except (RequestError, DamagedIndex) as error:
                    self._target, self.is_playing = self.moment, False
                    self._seek_done.set()
                    show()
                    warn(f"Cannot go there: {error}")
            with suppress(TimeoutError):
                async with asyncio.timeout(_PLAY_STEP_S if self.is_playing else None):
                    await self._moved.wait()
            if self.is_playing and not self._moved.is_set():
                self.step(self.speed * (monotonic() - began))
                if self._target is None:
                    show()

    async def _show_moment(self, moment: float, show: Callable[[], object]) -> None:
        history, fleet = self.history, None
        is_remote = self.remote is not None and self.remote.start is not None and moment < history.start
        if not is_remote and (fleet := await self._seek(history, moment)) is None:
            return
        if self.remote is not None and (fleet is None or self.remote.fills_gap_in(fleet)):
            try:
                if (fetched := await self._fetch(self.remote, moment, show)) is None:
                    return
                history = fetched.history
                fleet = await self._seek(history, moment)
            except RequestError:
                # Our own history of a gap will do if the relay is still out of reach.
                if fleet is None:
                    raise
        if fleet is None:
            return
        self.fleet, self.moment, self.is_paused = fleet, moment, False
        self._seek_done.set()
        show()
        if not self.is_playing:
            # These fill the seek cache for the likely next move.
            await self._seek(history, moment - SHORT_STEP_S)
            await self._seek(history, moment - LONG_STEP_S)

    async def _fetch(self, remote: RemotePast, moment: float, show: Callable[[], object]) -> FetchedSpan | None:
        """Return a span that holds a moment, or None if the user moves on first."""
        if self._fetched is not None and self._fetched.start <= moment <= self._fetched.end:
            return self._fetched
        self.fetching, fetch = moment, asyncio.create_task(remote.around(moment))
        try:
            show()
            while not fetch.done() and self._target is not None and abs(self._target - moment) <= _NEAR_S:
                self._moved.clear()
                moved = asyncio.create_task(self._moved.wait())
                await asyncio.wait([fetch, moved], return_when=asyncio.FIRST_COMPLETED)
                moved.cancel()
            if fetch.done() and self._target is not None:
                self._fetched = fetch.result()
        finally:
            self.fetching = None
            fetch.cancel()
        if self._target == moment:
            self._moved.clear()
            return self._fetched
        self._moved.set()
        return None

    async def _seek(self, history: FleetHistory, moment: float) -> Fleet | None:
        """Return the model at a moment, or None if the user moves on first."""
        steps, pacer = history.seek(moment), Pacer()
        while not self._moved.is_set():
            try:
                next(steps)
            except StopIteration as end:
                fleet: Fleet = end.value.fleet
                return fleet
            await pacer.maybe_yield()
        return None
