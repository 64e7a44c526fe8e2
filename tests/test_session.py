"""The session alone keeps time."""

import asyncio

from jobtop.model.fleet import Fleet
from jobtop.session import Session
from jobtop.sources.base import SourceOptions
from jobtop.sources.registry import open_source
from tests.terminal import PATIENCE_S


async def test_a_listener_is_called_at_each_tick_until_it_leaves(monkeypatch):
    monkeypatch.setattr("jobtop.session.TICK_S", 0.01)
    session, counts = Session(Fleet(), []), []
    async with session.running():
        with session.on_tick(lambda: counts.append(session.tick_count)):
            assert await session.until(lambda: session.tick_count >= 3, PATIENCE_S)
        last = session.tick_count
        assert await session.until(lambda: session.tick_count > last, PATIENCE_S)
    assert counts == list(range(1, last + 1))


async def test_it_ticks_once_more_as_it_stops(monkeypatch):
    monkeypatch.setattr("jobtop.session.TICK_S", 3600)
    session = Session(Fleet(), [])
    async with session.running():
        await asyncio.sleep(0)
    assert session.tick_count == 1


async def test_a_failure_is_logged_without_waiting_for_a_tick(monkeypatch):
    monkeypatch.setattr("jobtop.session.TICK_S", 3600)
    lines = []
    session = Session(Fleet(), [("lab", open_source("missing", SourceOptions()))], log=lines.append)
    async with session.running():
        assert await session.until(session.has_result_from_all, PATIENCE_S)
        [line] = lines
    assert line.startswith("lab: no such file")
