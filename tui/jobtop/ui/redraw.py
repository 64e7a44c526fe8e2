"""When to redraw: soon after the model changes, at each tick of the clock, and no faster than anyone can read."""

import asyncio
from collections.abc import Callable, Hashable
from time import monotonic, thread_time

from jobtop.session import Session
from jobtop.timing.heap_trimmer import HeapTrimmer
from jobtop.timing.throttle import BurstAllowance, Throttle

MIN_REDRAW_INTERVAL_S = 0.25
FLOOD_REDRAW_INTERVAL_S = 1.0
FLOOD_EVENTS_PER_S = 400
"""At this rate the exchange log is all new at every redraw, so redrawing more often would show no more."""
_THROTTLE = Throttle(100, longest_s=5)
_BURST_S = 0.04
"""Once redraws have taken this much more than a hundredth of the time, they come as seldom as in a flood."""


async def run_redraw_loop(session: Session, redraw: Callable[[bool], bool]) -> None:
    """Call `redraw` whenever the model has changed or the session has ticked, until cancelled.

    Its argument is whether the model has changed. It returns False if the terminal is not ready, and is then retried.
    """
    drawn_version: Hashable = None
    drawn_tick = -1
    counted_at, accepted_before = monotonic(), 0
    heap, allowance = HeapTrimmer(), BurstAllowance(_THROTTLE, _BURST_S)

    def is_out_of_date() -> bool:
        return session.fleet.version != drawn_version or session.tick_count != drawn_tick

    while True:
        version, cpu_before_s = session.fleet.version, thread_time()
        if redraw(version != drawn_version):
            drawn_version, drawn_tick = version, session.tick_count
        now, accepted = monotonic(), sum(reader.stream.accepted for reader in session.readers)
        allowance.spend(thread_time() - cpu_before_s, now)
        is_flood = accepted - accepted_before > FLOOD_EVENTS_PER_S * max(now - counted_at, FLOOD_REDRAW_INTERVAL_S / 2)
        if accepted != accepted_before:
            heap.trim_if_due()
        counted_at, accepted_before = now, accepted
        is_slowed = is_flood or allowance.is_exhausted(now)
        await asyncio.sleep(FLOOD_REDRAW_INTERVAL_S if is_slowed else MIN_REDRAW_INTERVAL_S)
        await session.until(is_out_of_date, None)
