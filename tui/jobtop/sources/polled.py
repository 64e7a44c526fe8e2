"""The simplest kind of source: one question, asked again and again."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import aclosing

from jobtop.model.events import SCOPES, Scope
from jobtop.model.framing import RawEvent
from jobtop.pacing import in_thread
from jobtop.sources.base import Source
from jobtop.sources.parts import Batches, opening, synced
from jobtop.sources.polling import Poll, polled

_REFRESH_FLOOR_S = 1.0


class PolledSource(Source):
    interval_s: float = 5.0
    """Between polls, unless the user says otherwise."""
    scope: Sequence[Scope] = SCOPES
    """What a poll restates. Whatever of it a poll leaves out has gone."""

    @abstractmethod
    def poll(self) -> Iterable[RawEvent]:
        """Give events for all that is live, or raise `SourceError`. It runs in a thread, and so may block."""

    async def read(self) -> Batches:
        async def restate() -> list[RawEvent]:
            return await in_thread(lambda: synced(self.scope, list(self.poll())))

        yield opening(accepts=["refresh"], scope=self.scope)
        poll = Poll(self.scope, restate, self.options.interval_s or self.interval_s)
        async with aclosing(polled([poll], self.requests, _REFRESH_FLOOR_S)) as batches:
            async for batch in batches:
                yield batch
