"""When the redraw loop draws."""

import asyncio
from contextlib import asynccontextmanager

from jobtop.model.fleet import Fleet
from jobtop.session import Session
from jobtop.sources.base import SourceOptions
from jobtop.sources.registry import open_source
from jobtop.ui.redraw import run_redraw_loop
from tests.events import WALL, job, synced
from tests.servers import eventually


@asynccontextmanager
async def redrawing(server, redraw):
    server.greeting = [synced(job("1"))]
    session = Session(Fleet(), [(None, open_source(server.url, SourceOptions()))], wall=lambda: WALL)
    async with session.running():
        await session.until(session.has_result_from_all, None)
        loop = asyncio.create_task(run_redraw_loop(session, lambda has_changed: redraw(session, has_changed)))
        yield
        loop.cancel()


async def test_a_quiet_model_is_redrawn_once_for_each_tick_and_a_change_is_marked(server):
    calls = []

    def redraw(session, has_changed):
        calls.append((session.tick_count, has_changed))
        return True

    async with redrawing(server, redraw):
        await eventually(lambda: len(calls) >= 3)
        ticks, changes = zip(*calls[:3], strict=True)
        assert (len(set(ticks)), changes) == (3, (True, False, False))
        server.send(job("2"))
        await eventually(lambda: any(has_changed for _, has_changed in calls[3:]))


async def test_a_change_is_offered_again_until_the_terminal_is_ready(server):
    changes = []

    def redraw(_session, has_changed):
        changes.append(has_changed)
        return len(changes) >= 3

    async with redrawing(server, redraw):
        await eventually(lambda: len(changes) >= 4)
    assert changes[:4] == [True, True, True, False]
