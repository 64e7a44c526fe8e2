"""Reads the controllers that have failed to make a pod, to learn whether they still lack one.

A Deployment with no pod is known only by a warning, which outlasts its deletion. To watch every ReplicaSet for that
would cost as much as the pods do.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from urllib.parse import quote

from jobtop.errors import SourceError
from jobtop.protocol.framing import Batch
from jobtop.sources.base import Batches
from jobtop.sources.k8s.apiserver.client import ApiClient
from jobtop.sources.k8s.parsing.controllers import RESOURCE_NAMES, ControllerRecord, parse_controller
from jobtop.sources.k8s.parsing.warnings import ObjectReference
from jobtop.sources.k8s.translation.mirror import Mirror

RECHECK_S = 10.0
READS_PER_ROUND = 20
REST_PER_READ_S = 0.25


class ControllerChecker:
    """Reads each of the mirror's `controllers_to_read`, and again for as long as it lacks a pod."""

    def __init__(self, api: ApiClient, mirror: Mirror, on_change: Callable[[], None]) -> None:
        self._api = api
        self._mirror = mirror
        self._on_change = on_change
        self._recheck_at: dict[ObjectReference, float] = {}
        """On the monotonic clock, the soonest first."""
        self._warnings_changed = asyncio.Event()

    def wake(self) -> None:
        """Tell it that the mirror's warnings have changed."""
        self._warnings_changed.set()

    async def run(self) -> Batches:
        """Check for ever. It yields only empty batches, since the mirror reports what it finds."""
        while True:
            if not self._mirror.controllers_to_read:
                next_at = next(iter(self._recheck_at.values()), None)
                with suppress(TimeoutError):
                    async with asyncio.timeout(None if next_at is None else next_at - time.monotonic()):
                        await self._warnings_changed.wait()
            self._warnings_changed.clear()
            if due := self._pop_due():
                errors = await asyncio.gather(*map(self._check, due))
                self._mirror.controller_error = next(filter(None, errors), None)
            if due or self._mirror.awaits_reasons:
                self._mirror.awaits_reasons = False
                self._on_change()
                yield Batch([])
            await asyncio.sleep(REST_PER_READ_S * len(due))

    def _pop_due(self) -> list[ObjectReference]:
        """Take a round's controllers: those with a new warning, and those whose time has come."""
        unread, now = self._mirror.controllers_to_read, time.monotonic()
        for each in unread.keys() & self._recheck_at.keys():
            del unread[each]
        late = [each for each, moment in islice(self._recheck_at.items(), READS_PER_ROUND // 2) if moment <= now]
        new = list(islice(unread, READS_PER_ROUND - len(late)))
        for each in late:
            del self._recheck_at[each]
        for each in new:
            del unread[each]
        return late + new

    async def _check(self, reference: ObjectReference) -> SourceError | None:
        try:
            controller = await self._read(reference)
        except SourceError as error:
            if self._mirror.has_warnings(reference.uid):
                self._recheck_at[reference] = time.monotonic() + RECHECK_S
                return error
            controller = None
        if self._mirror.apply_controller(reference.uid, controller):
            self._recheck_at[reference] = time.monotonic() + RECHECK_S
        return None

    async def _read(self, reference: ObjectReference) -> ControllerRecord | None:
        """Return a controller, or None if it is gone. A list of one needs no right that a watch does not."""
        path = f"/apis/apps/v1/namespaces/{quote(reference.namespace, safe='')}/{RESOURCE_NAMES[reference.kind]}"
        page = await self._api.get_page(path, {"fieldSelector": f"metadata.name={reference.name}"})
        try:
            controllers = [parse_controller(item, reference.kind) for item in page["items"] or ()]
        except ValueError as error:
            raise SourceError(f"{reference.kind}: {error}") from None
        return next((each for each in controllers if each.uid == reference.uid), None)
