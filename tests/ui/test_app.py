"""What the app draws while a source is first read."""

import asyncio

from tests.events import job, synced


async def test_a_first_sync_is_shown_as_it_comes_without_a_timed_redraw(dashboard, server, monkeypatch):
    monkeypatch.setattr("jobtop.ui.app.run_redraw_loop", lambda *_: asyncio.Event().wait())
    begin, first, end = synced(job("1", name="early"))
    async with dashboard([begin]) as user:
        server.send(first)
        await user.sees("early", "loading", pane="jobs")
        server.send(end)
        await user.sees("early", but_not=["loading"], pane="jobs")
