"""The running app, and a user who works it through Textual's pilot."""

from contextlib import asynccontextmanager

import pytest

from jobtop.config.settings import load_config
from jobtop.model.fleet import Fleet
from jobtop.session import Session
from jobtop.sources.base import SourceOptions
from jobtop.sources.registry import open_source
from jobtop.ui.app import JobtopApp
from jobtop.ui.bindings import resolve_keys
from jobtop.ui.context import Preferences
from jobtop.ui.theme.loader import load_theme
from jobtop.views.vocabulary import parse_query
from tests.events import WALL, small_cluster
from tests.servers import eventually
from tests.terminal import PATIENCE_S


class User:
    """Presses keys, and reads the screen as text."""

    def __init__(self, pilot):
        self.pilot = pilot
        self.app = pilot.app

    @property
    def lines(self):
        return [strip.text for strip in self.app.screen._compositor.render_strips()]

    @property
    def text(self):
        return "\n".join(self.lines)

    @property
    def copied(self):
        """The text last sent to the terminal's clipboard."""
        return self.app._clipboard

    def line_with(self, text):
        return next(line for line in self.lines if text in line)

    def pane(self, id):
        region = self.app.screen.query_one(f"#{id}").region
        strips = self.app.screen._compositor.render_strips()[region.y : region.bottom]
        return "\n".join(strip.crop(region.x, region.right).text for strip in strips)

    async def press(self, *keys):
        await self.pilot.press(*keys)
        await self.app.input_queue.wait_until_drained()
        await self.pilot.pause()

    async def sees(self, *texts, but_not=(), pane=None):
        """Wait for these texts, on a screen whose tables have their rows, unless the texts say that one is working."""
        if not any("orking…" in text for text in texts):
            but_not = [*but_not, "orking…"]

        def is_so():
            shown = self.pane(pane) if pane else self.text
            return all(text in shown for text in texts) and not any(text in shown for text in but_not)

        await eventually(is_so, lambda: self.text)


@pytest.fixture
def dashboard(server, monkeypatch):
    """Open the app on a real websocket server, with this machine's clock standing still.

    The first screen waits for the source's events or its failure, however late. With neither, say `has_result=False`.
    """

    @asynccontextmanager
    async def start(
        events=None, *, size=(160, 45), query="", theme="dark", address=None, is_ascii=False, has_result=True, **options
    ):
        monkeypatch.setattr("jobtop.ui.app.FIRST_DATA_WAIT_S", PATIENCE_S if has_result else 0)
        server.greeting = [small_cluster() if events is None else events]
        session = Session(Fleet(), [(None, open_source(address or server.url, SourceOptions()))], wall=lambda: WALL)
        config = load_config()
        preferences = Preferences(load_theme(theme), resolve_keys(config), config.columns, is_ascii)
        async with JobtopApp(session, parse_query(query), preferences, **options).run_test(size=size) as pilot:
            user = User(pilot)
            await user.sees("jobtop", but_not=["connecting"])
            yield user
            # A real exit stops the workers before it closes the screens. The pilot's does the reverse.
            pilot.app.workers.cancel_all()

    return start
