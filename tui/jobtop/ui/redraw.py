"""When to draw: promptly for news, once a second for the clock, and no faster than anyone can read."""

import asyncio
from collections.abc import Callable, Hashable
from time import monotonic

from jobtop.session import Session

MIN_REDRAW_INTERVAL_S = 0.25
MAX_REDRAW_INTERVAL_S = 1.0
FLOOD_EVENTS_PER_S = 400
"""At this rate the log is all new in every frame, so more frames would show no more."""


async def run_redraw_loop(session: Session, draw: Callable[[bool], bool]) -> None:
    """`draw` is told whether there is news, and returns False if the terminal is not ready for a frame."""
    drawn: Hashable = None
    began, accepted_before = monotonic(), 0

    def has_news() -> bool:
        return session.fleet.version != drawn

    while True:
        session.tick()
        version = session.fleet.version
        if draw(version != drawn):
            drawn = version
        now, accepted = monotonic(), sum(feed.stream.accepted for feed in session.readers)
        is_flood = accepted - accepted_before > FLOOD_EVENTS_PER_S * max(now - began, MAX_REDRAW_INTERVAL_S / 2)
        began, accepted_before = now, accepted
        await asyncio.sleep(MAX_REDRAW_INTERVAL_S if is_flood else MIN_REDRAW_INTERVAL_S)
        await session.until(has_news, began + MAX_REDRAW_INTERVAL_S - monotonic())
