"""A segment of an index, as the history uses it: blocks of events, and a keyframe."""

from collections.abc import Mapping
from typing import Any

from msgspec import msgpack

from jobtop.history.event_store import EventBlock
from jobtop.history.index.model_codec import Pages, decode_model
from jobtop.history.index.volumes import Segment, Volume
from jobtop.history.seek import Keyframe, Position
from jobtop.model.fleet import Fleet
from jobtop.model.snapshot import snapshot_of


class KeyframeLoader:
    """Decodes keyframes. It keeps the last one, and its pages, most of which the next is likely to share."""

    def __init__(self, live: Fleet) -> None:
        self._live = live
        self._last: tuple[Segment, Fleet, Any] | None = None
        self._pages: tuple[Volume | None, Pages] = (None, {})

    def pages_in(self, volume: Volume) -> Pages:
        """Return the pages of the keyframe that was last loaded, if it is in this volume."""
        own_volume, pages = self._pages
        return pages if own_volume is volume else {}

    def load(self, segment: Segment) -> tuple[Fleet, Any]:
        """Return a copy of a segment's model, and the plain data that was saved with it."""
        if (last := self._last) is None or last[0] is not segment:
            volume, self._last = segment.volume, None
            known = self.pages_in(volume)
            self._pages = (volume, known)
            fleet, extra, pages = decode_model(volume.read(segment.summary.keyframe), self._live, known, volume.read)
            last = self._last = (segment, fleet, extra)
            self._pages = (volume, pages)
        return snapshot_of(last[1]), last[2]


class SavedSegment(Keyframe):
    """Both the `SavedBlocks` of a segment and the keyframe that follows them. Neither is read until it is needed."""

    def __init__(self, segment: Segment, loader: KeyframeLoader) -> None:
        self.end = segment.summary.end
        self.next_numbers = dict.fromkeys(segment.summary.clocks, self.end)
        self._segment = segment
        self._loader = loader

    @property
    def clocks(self) -> Mapping[str, float]:
        return self._segment.summary.clocks

    def copy(self) -> Position:
        return Position(self._loader.load(self._segment)[0], dict(self.next_numbers))

    def blocks(self) -> list[EventBlock]:
        """Read the segment's events."""
        return msgpack.decode(self._segment.volume.read(self._segment.summary.events), type=list[EventBlock])
