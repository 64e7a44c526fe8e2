"""The scheduler plugin, which joins the tracker and the viewers to a scheduler. No error here may reach it."""

import asyncio
import logging
import time
from typing import Any

from distributed import Scheduler, SchedulerPlugin
from websockets.frames import CloseCode

from jobtop.dask.tracker import SchedulerTracker
from jobtop.dask.viewers import PLUGIN_NAME, ViewerSet, add_route
from jobtop.net.tokens import load_token, parse_token
from jobtop.protocol.events import Event
from jobtop.timing.pacing import Pacer
from jobtop.timing.throttle import Throttle

_PUBLISHING = Throttle(50, shortest_s=0.25, longest_s=5)
"""The wait between two updates. It grows with the cluster, so that they take about a 50th of the scheduler's time."""

logger = logging.getLogger("distributed.jobtop")


class JobtopPlugin(SchedulerPlugin):
    """Serves jobtop's events on the dashboard port. With a `token`, viewers must give it."""

    name = PLUGIN_NAME
    # Defaults on the class, since the plugin arrives pickled, perhaps by a client with another version of jobtop.
    viewer_set: ViewerSet | None = None
    """None until it has started, and once it has stopped."""
    _tracker: SchedulerTracker | None = None

    def __init__(self, token: str | None = None) -> None:
        self._token = None if token is None else parse_token(token, "token")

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
            self._task = asyncio.create_task(self._publish_until_stopped(scheduler))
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

    async def _publish_until_stopped(self, scheduler: Scheduler) -> None:
        work_s = 0.0
        try:
            while True:
                await asyncio.sleep(_PUBLISHING.rest_s(work_s))
                if self._tracker is None or self.viewer_set is None:
                    return
                if scheduler.plugins.get(PLUGIN_NAME) is not self:
                    self._stop(CloseCode.SERVICE_RESTART, "the plugin was removed")
                    return
                work_s = await self._publish(self._tracker, self.viewer_set)
        except Exception:
            self._fail()

    async def _publish(self, tracker: SchedulerTracker, viewer_set: ViewerSet) -> float:
        """Send viewers what has changed, and new viewers everything. Return the CPU time spent finding the changes."""
        pacer, work_s = Pacer(), 0.0
        changes: list[Event] = []
        steps = tracker.changes(time.time(), has_viewers=bool(viewer_set.viewers))
        new_viewers = viewer_set.new_viewers
        while True:
            began = time.thread_time()
            step = next(steps, None)
            work_s += time.thread_time() - began
            if step is None:
                break
            changes += step
            await pacer.maybe_yield()
        # With no await between these two, so that a new viewer gets each exchange exactly once.
        changes += tracker.exchanges.pop_unsent()
        initial_events = tracker.initial_events() if new_viewers else []
        await viewer_set.send_changes(changes, pacer)
        await viewer_set.send_initial(initial_events, new_viewers, pacer)
        return work_s

    def _fail(self) -> None:
        logger.exception("The jobtop plugin has stopped. The scheduler is not affected.")
        self._stop(CloseCode.INTERNAL_ERROR, "the plugin failed; see the scheduler's log")

    def _stop(self, code: int, reason: str) -> None:
        viewer_set = self.viewer_set
        self.viewer_set = self._tracker = None
        if viewer_set is not None:
            viewer_set.close_all(code, reason)


def dask_setup(scheduler: Scheduler) -> None:
    """Add the plugin, for `--preload`. If the token cannot be read, Dask logs why and goes on without the plugin."""
    scheduler.add_plugin(JobtopPlugin(load_token(None, "JOBTOP_TOKEN")))
