"""A cluster's clock, which follows the times of its events, and its correction when those show it to be wrong.

An event has up to two times. `ts` is when it happened, by its sender's clock, and may be late or wrong. `at` is the
time on the clock of a relay or recorder that passed it on. That has made its own corrections, and so is always
followed. `wall` is this machine's time.

`Clock.follow` sees each event, `ClockCheck` weighs each batch, and `Clock.corrections_due` returns the correction as
a `Tick`. The stream applies that like any other event, which ends in `Clock.set`. A producer that reports to a relay
does not move this clock: its times are shifted to fit it, in `relay.producer_clock`.
"""

from math import inf
from typing import NamedTuple

from jobtop.model.exchanges.tracker import ExchangeTracker, shift_start_event
from jobtop.model.snapshot import Mutable
from jobtop.protocol.events import (
    FINISHED_JOB_STATES,
    MAX_EPOCH_S,
    BaseEvent,
    Event,
    Exchange,
    Job,
    Phase,
    Process,
    SourceEvent,
    Tick,
)

MAX_AHEAD_S = 300
"""A time further than this ahead of both the clock and the machine is not followed."""
TOLERANCE_S = 2
"""Two times that differ by no more than this agree."""
CONFIRM_AFTER_S = 5
"""How long events must agree with a clock for it to be trusted, or disagree for it to be corrected."""
_WARN_EVERY_S = 10


def reports_an_end(event: BaseEvent) -> bool:
    """Whether an event reports something that is over. Those are often sent late, and so prove no clock wrong."""
    match event:
        case Exchange():
            return event.life != "start"
        case Job():
            return event.state in FINISHED_JOB_STATES
        case Process():
            return bool(event.run_ended)
    return isinstance(event, Phase)


class ClockCorrection(NamedTuple):
    """A change that a clock needs."""

    offset_s: float
    """What to add to the clock."""
    is_step: bool
    """Whether the sender's own clock jumped. Otherwise ours was misled, by a wrong time or by delay."""


class ClockCheck(Mutable):
    """Compares a clock with the times that live events bring, and finds when it needs a correction.

    One event proves little: it may be late, or carry a wrong time. So a correction takes two that are off by the same
    amount, `CONFIRM_AFTER_S` apart, with none in between that agrees with the clock.
    """

    __slots__ = (
        "_agreed_at",
        "_agreed_since",
        "_is_confirmed",
        "_is_step",
        "_mismatch_since",
        "_offset_s",
        "_offset_seen_at",
        "is_trusted",
    )

    def __init__(self) -> None:
        self.is_trusted = False
        """Whether events have agreed with the clock for long enough, or with the machine's too."""
        self._agreed_since = inf
        """The machine's time when events began to agree with the clock."""
        self._agreed_at = 0.0
        """The machine's time when they last did."""
        self._mismatch_since = inf
        """The machine's time when they began to be off by `_offset_s`; infinite while they agree."""
        self._offset_s = 0.0
        self._offset_seen_at = 0.0
        """The machine's time when they were last off by that much."""
        self._is_step = False
        """Whether the mismatch began as a jump of the sender's own clock."""
        self._is_confirmed = False
        """Whether a later batch, or the machine's clock, has shown the same offset."""

    @property
    def has_mismatch(self) -> bool:
        """Whether the latest events disagree with the clock."""
        return self._mismatch_since < inf

    def observe(self, offset_s: float, wall: float, *, matches_machine: bool = False) -> None:
        """Record how far a batch's newest time is ahead of the clock. `matches_machine` confirms that time."""
        if abs(offset_s) <= TOLERANCE_S:
            self._agreed_since, self._agreed_at = min(self._agreed_since, wall), wall
            self.is_trusted |= matches_machine or wall - self._agreed_since >= CONFIRM_AFTER_S
            self._mismatch_since = inf
            return
        change_s = offset_s - self._offset_s
        if not self.has_mismatch:
            # A delay only holds the times back. They jump ahead, or go backwards, when the sender's clock steps.
            is_jump = offset_s > 0 or wall - self._agreed_at + offset_s < -TOLERANCE_S
            self._begin_mismatch(offset_s, wall, is_step=self.is_trusted and is_jump)
        elif abs(change_s) <= TOLERANCE_S:
            self._offset_seen_at = wall
            self._is_confirmed |= wall - self._mismatch_since >= CONFIRM_AFTER_S
        elif change_s > 0 or wall - self._offset_seen_at > CONFIRM_AFTER_S:
            if min(self._offset_s, change_s) > 0:
                # Ever further ahead: a replay, or a link that is catching up. That time really passed.
                self.distrust()
            self._begin_mismatch(offset_s, wall, is_step=False)
        self._is_confirmed |= matches_machine

    def correction(self, wall: float) -> ClockCorrection | None:
        """Return the correction that is due, if any, and from then on count it as made."""
        if not self._is_confirmed or wall - self._mismatch_since < CONFIRM_AFTER_S:
            return None
        self._agreed_at, self._mismatch_since = wall, inf
        self.is_trusted = True
        return ClockCorrection(self._offset_s, self._is_step)

    def distrust(self) -> None:
        """Start again, as if no event had agreed or disagreed with the clock."""
        self.is_trusted, self._agreed_since, self._mismatch_since = False, inf, inf

    def _begin_mismatch(self, offset_s: float, wall: float, *, is_step: bool) -> None:
        self._offset_s, self._is_step, self._is_confirmed = offset_s, is_step, False
        self._mismatch_since = self._offset_seen_at = wall


class Clock(Mutable):
    """A cluster's present time. Events move it forward, and on a live stream so does the machine's clock."""

    __slots__ = (
        "_agreed_seq",
        "_ahead",
        "_newest",
        "_skew_before_s",
        "_wall_at_now",
        "ceiling",
        "check",
        "is_relayed",
        "is_set",
        "now",
    )

    def __init__(self, wall: float) -> None:
        self.now = wall
        self.is_set = False
        """Whether an event has brought a time yet. Until then this is the machine's clock."""
        self.is_relayed = False
        """Whether `at` drives it."""
        self.ceiling = inf
        """The latest `ts` that may move it."""
        self.check = ClockCheck()
        self._wall_at_now = wall
        self._skew_before_s = 0.0
        self._newest = -inf
        """The latest time in the present batch that was followed, or is evidence against the clock."""
        self._ahead = inf
        """The earliest time in the present batch that was too far ahead to follow."""
        self._agreed_seq = 0
        """The cluster's newest exchange row when events last agreed with this clock."""

    @property
    def skew_s(self) -> float:
        """How far it is ahead of the machine's clock."""
        return self.now - self._wall_at_now

    def time_at(self, wall: float) -> float:
        """Return what a running clock shows at this time of the machine's, to the fraction of a second."""
        return wall + self.skew_s if self.is_set else wall

    def set(self, moment: float, wall: float) -> None:
        """Jump to a moment, forward or back."""
        self.now = moment
        self.is_set = True
        self._wall_at_now = wall

    def follow(self, event: BaseEvent, wall: float) -> None:
        """Move on to an event's time, unless it is late or implausibly far ahead."""
        if (moment := event.at) is not None:
            self.is_relayed = True
        elif (moment := event.ts) is None:
            return
        elif moment <= self.ceiling and (moment - self.now <= MAX_AHEAD_S or moment - wall <= MAX_AHEAD_S):
            self.is_relayed = False
        else:
            self._ahead = min(self._ahead, moment)
            return
        if moment >= self.now:
            self.now = self._newest = moment
            self._wall_at_now = wall
        elif moment > self._newest:
            agrees = min(self.now - moment, abs(moment - wall)) <= TOLERANCE_S
            if agrees or not reports_an_end(event):
                self._newest = moment

    def advance(self, wall: float) -> None:
        """Keep time between events. Whole seconds only, so that delivery delays leave no trace in the figures."""
        if not self.is_set:
            self.now = max(self.now, wall)
        elif wall < self._wall_at_now:
            if wall < self._wall_at_now - TOLERANCE_S:
                # The machine's clock stepped, and a source that takes its times from it will seem to have.
                self.check.distrust()
            self._wall_at_now = wall
        else:
            whole_seconds = int(wall - self._wall_at_now)
            self.now += whole_seconds
            self._wall_at_now += whole_seconds

    def limit_jumps(self, wall: float) -> None:
        """Before a live batch: once the clock is trusted, no single event may move it far."""
        self._skew_before_s = self.skew_s
        self.ceiling = self.time_at(wall) + TOLERANCE_S if self.check.is_trusted else inf

    def corrections_due(self, exchanges: ExchangeTracker, warned_at: float | None, wall: float) -> list[Event]:
        """After a live batch: check its times, and return the events that correct this clock or warn of a wild time.

        They are events so that viewers, recordings and the history all make the same correction. `exchanges` are the
        cluster's, and `warned_at` is the time of its last clock warning.
        """
        ahead_s = self._observe_batch(wall)
        correction = self.check.correction(wall)
        events: list[Event] = []
        if correction is not None and not self.is_relayed:
            events = self._correction_events(correction, exchanges, wall)
        elif ahead_s is not None and (warned_at is None or abs(self.now - warned_at) >= _WARN_EVERY_S):
            events = [SourceEvent(clock_warning=f"an event's time was {ahead_s:,.0f} s ahead of the others")]
        if not self.check.has_mismatch:
            self._agreed_seq = exchanges.last_seq
        return events

    def _observe_batch(self, wall: float) -> float | None:
        """Give `check` the one time that stands for a batch. Return how far ahead any was that was not followed."""
        newest, ahead = self._newest, self._ahead
        self._newest, self._ahead = -inf, inf
        now = self.time_at(wall)
        if self.skew_s - self._skew_before_s > TOLERANCE_S:
            # The batch agrees with the clock only because it has just moved it.
            self.check.distrust()
        has_ahead = ahead < inf
        # A time far ahead counts against the clock only if no other in the batch agrees with the clock.
        moment = ahead if has_ahead and newest < now - TOLERANCE_S else newest
        if moment > -inf:
            self.check.observe(moment - now, wall, matches_machine=abs(moment - wall) <= TOLERANCE_S)
        return ahead - now if has_ahead else None

    def _correction_events(self, correction: ClockCorrection, exchanges: ExchangeTracker, wall: float) -> list[Event]:
        offset_s, is_step = correction
        moment = min(max(0, self.time_at(wall) + offset_s), MAX_EPOCH_S)
        events: list[Event] = [Tick(ts=moment, step_s=offset_s if is_step else 0)]
        if is_step:
            # What was open before the step would otherwise be too old, or too young, by that much.
            events += [
                shift_start_event(row, offset_s) for row in exchanges.open.values() if row.seq <= self._agreed_seq
            ]
        text = f"jobtop set the clock {'ahead' if offset_s > 0 else 'back'} by {abs(offset_s):,.0f} s, to match events"
        return [*events, SourceEvent(clock_warning=text)]
