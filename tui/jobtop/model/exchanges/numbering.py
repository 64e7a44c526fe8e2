"""Translates a relay's numbers for exchange rows into our own."""

from collections.abc import Sequence
from itertools import pairwise

from jobtop.model.snapshot import Mutable

MAX_EPOCHS = 1000

EpochSpan = tuple[str, int]
"""The epoch of the relay that first numbered a run of rows, and the `seq` just before that run."""


class Numbering(Mutable):
    """Gives a row the same `seq` each time that it comes, whichever relays have restarted in between.

    Every relay numbers rows afresh when it starts. So each also reports which of its rows were first numbered by which
    earlier relay, and a row's identity is that relay's epoch and number.
    """

    __slots__ = ("_offsets", "_shifts", "epoch", "spans")

    def __init__(self) -> None:
        self.epoch: str | None = None
        """The epoch of the relay that we read."""
        self.spans: tuple[EpochSpan, ...] = ()
        """Where our own rows were first numbered, for our viewers."""
        self._offsets: dict[str, int] = {}
        """By first epoch, oldest first: our `seq` just before its rows."""
        self._shifts: list[tuple[int, int]] = []
        """For each of the relay's spans, newest first: its start there, and what to add for our `seq`."""

    @property
    def covered_after(self) -> int:
        """Our rows up to this `seq` are from before anything that the relay knows."""
        return sum(self._shifts[-1])

    def enter_epoch(self, epoch: str, spans: Sequence[EpochSpan], last_seq: int) -> None:
        """Record how a relay numbers its rows. `last_seq` is that of our newest row."""
        spans = [(epoch, 0), *spans]
        spans = [span for span, following in pairwise(spans) if following[1] > span[1]] + spans[-1:]
        self._make_newest(spans[-1][0], last_seq)
        self.epoch, self._shifts = epoch, []
        for first_epoch, start in spans:
            # Leave room for the rows of the span before, even if they have not come yet.
            room = start + self._shifts[0][1] if self._shifts else 0
            offset = self._offsets.setdefault(first_epoch, max(last_seq, room, *self._offsets.values()))
            self._shifts.insert(0, (start, offset - start))
        self.spans = tuple(self._offsets.items())[-MAX_EPOCHS:]
        self._offsets = dict(self.spans)

    def own_seq(self, seq: int) -> int:
        """Return our `seq` for one of the relay's."""
        for start, shift in self._shifts:
            if seq > start:
                return seq + shift
        raise AssertionError("the oldest span starts at 0")

    def is_same_span(self, earlier_seq: int, later_seq: int) -> bool:
        """Whether two of our rows were first numbered by the same run of a relay."""
        return not any(earlier_seq <= offset < later_seq for _, offset in self.spans)

    def _make_newest(self, first_epoch: str, last_seq: int) -> None:
        """Let a known epoch go on. If rows of another have come since, it can only start again."""
        if first_epoch not in self._offsets:
            return
        epochs = list(self._offsets)
        later = epochs[epochs.index(first_epoch) + 1 :]
        has_later_rows = any(self._offsets[epoch] < last_seq for epoch in later)
        for epoch in [first_epoch] if has_later_rows else later:
            del self._offsets[epoch]
