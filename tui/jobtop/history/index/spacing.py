"""How far apart the keyframes of an index are, which is the most that a seek replays."""

from jobtop.model.fleet import Fleet

SEGMENT_EVENTS = 25_000


def segment_events(fleet: Fleet) -> int:
    """Return the events of one segment. A huge cluster's are more, or its keyframes would be most of the index."""
    return max(SEGMENT_EVENTS, fleet.record_count // 4)
