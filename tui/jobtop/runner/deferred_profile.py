"""The sink for a profile, which keeps the model and the views out of memory for as long as it can."""

import marshal
from collections.abc import Sequence
from typing import TYPE_CHECKING

from jobtop.report.events import PlainEvent
from jobtop.report.sink import Sink

if TYPE_CHECKING:
    from jobtop.runner.profile import Profile

MAX_HELD_BYTES = 2**20


class DeferredProfileSink(Sink):
    """Holds a run's events until it ends, or until they are so many that the `Profile` must fold them."""

    def __init__(self) -> None:
        self._held: list[bytes] = []
        self._sent_bytes = 0
        self._profile: Profile | None = None

    def send(self, events: Sequence[PlainEvent]) -> None:
        if self._profile is not None:
            self._profile.add(events)
            return
        self._held.append(marshal.dumps(events))  # type: ignore[arg-type]
        self._sent_bytes += len(self._held[-1])
        if self._sent_bytes > MAX_HELD_BYTES:
            self.profile()

    def profile(self) -> "Profile":
        """Return the profile of all that has been sent."""
        if self._profile is None:
            from jobtop.runner.profile import Profile

            self._profile = Profile()
        while self._held:
            self._profile.add(marshal.loads(self._held.pop(0)))
        return self._profile
