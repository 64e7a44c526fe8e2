"""Joins the ledger and the viewers to a scheduler. No fault here may reach the scheduler."""

import asyncio
import logging
import time
from typing import Any

from distributed import Scheduler, SchedulerPlugin
from websockets.frames import CloseCode

from jobtop.dask.tracker import SchedulerTracker
from jobtop.dask.viewers import PLUGIN_NAME, ViewerSet, add_route
from jobtop.net.tokens import load_token, parse_token
from jobtop.protocol.framing import RawEvent
from jobtop.timing.pacing import Pacer

MIN_REST_S = 0.25
MAX_REST_S = 5
REST_PER_WORK = 50
"""A big cluster is described less often, so that doing so takes about a 50th of the scheduler's time."""

logger = logging.getLogger("distributed.jobtop")


class JobtopPlugin(SchedulerPlugin):
    """Serves jobtop's events on the dashboard port. With a `token`, viewers must give it."""

    name = PLUGIN_NAME

    def __init__(self, token: str | None = None) -> None:
        self._token = None if token is None else parse_token(token, "token")
        self.viewer_set: ViewerSet | None = None
        """None until it has started, and once it has stopped."""
        self._tracker: SchedulerTracker | None = None

    async def start(self, scheduler: Scheduler) -> None:
        try:
            previous = scheduler.plugins.get(PLUGIN_NAME)
            if isinstance(previous, JobtopPlugin) and previous is not self:
                # Registering again, as a notebook cell does, loses neither the counts nor the protection.
                self._tracker, self._token = previous._tracker, self._token or previous._token
                previous._stop(CloseCode.SERVICE_RESTART, "the plugin was registered again")
                scheduler.remove_plugin(PLUGIN_NAME)
            self._tracker = self._tracker or SchedulerTracker(scheduler, time.time())
            self.viewer_set = ViewerSet(self._token)
            add_route(scheduler)
            self._task = asyncio.create_task(self._serve(scheduler))
        except Exception:
            self._fail()

    async def before_close(self) -> None:
        self._stop(CloseCode.GOING_AWAY, "the scheduler is closing")

    def transition(self, key: Any, start: str, finish: str, *args: Any, stimulus_id: str, **kwargs: Any) -> None:
        if self._tracker is not None:
            try:
                self._tracker.transition(key, start, finish, stimulus_id, kwargs)
            except Exception:
                self._fail()

    def log_event(self, topic: str, msg: Any) -> None:
        if self._tracker is not None:
            try:
                self._tracker.apply_log_event(topic, msg, time.time())
            except Exception:
                self._fail()

    async def _serve(self, scheduler: Scheduler) -> None:
        rest_s = MIN_REST_S
        try:
            while True:
                await asyncio.sleep(rest_s)
                if self._tracker is None or self.viewer_set is None:
                    return
                if scheduler.plugins.get(PLUGIN_NAME) is not self:
                    self._stop(CloseCode.SERVICE_RESTART, "the plugin was removed")
                    return
                work_s = await self._publish(self._tracker, self.viewer_set)
                rest_s = min(max(MIN_REST_S, REST_PER_WORK * work_s), MAX_REST_S)
        except Exception:
            self._fail()

    async def _publish(self, ledger: SchedulerTracker, audience: ViewerSet) -> float:
        """Tell viewers what has changed, and newcomers everything. Return the CPU time spent finding out."""
        pacer, work_s = Pacer(), 0.0
        changes: list[RawEvent] = []
        steps = ledger.changes(time.time(), is_watched=bool(audience.viewers))
        newcomers = audience.new_viewers
        while True:
            began = time.thread_time()
            step = next(steps, None)
            work_s += time.thread_time() - began
            if step is None:
                break
            changes += step
            await pacer.maybe_yield()
        changes += ledger.exchanges.pop_unsent()
        welcome = ledger.initial_events() if newcomers else []
        await audience.send(changes, newcomers, welcome, pacer)
        return work_s

    def _fail(self) -> None:
        logger.exception("The jobtop plugin has stopped. The scheduler is not affected.")
        self._stop(CloseCode.INTERNAL_ERROR, "the plugin failed; see the scheduler's log")

    def _stop(self, code: int, reason: str) -> None:
        audience, self.viewer_set, self._tracker = self.viewer_set, None, None
        if audience is not None:
            audience.close_all(code, reason)


def dask_setup(scheduler: Scheduler) -> None:
    """Called by `--preload`. If the token cannot be read, Dask logs why and goes on without the plugin."""
    scheduler.add_plugin(JobtopPlugin(load_token(None, "JOBTOP_TOKEN")))
